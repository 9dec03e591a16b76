"""kosa8 cp, both ways."""

import os

import pytest
from folders import listing, sh
from harness import outside


@pytest.fixture(scope="module")
def box(new_module_sandbox):
    return new_module_sandbox("--image", "busybox")


@pytest.mark.quick
def test_a_tree_survives_the_round_trip(kosa8, box, tmp_path):
    sh(
        tmp_path,
        """mkdir -p tree/deep/er tree/empty tree/locked; cd tree
        echo run > tool; chmod 750 tool; : > nothing; echo x > locked/file; chmod 555 locked
        ln -s /etc/passwd out; ln -s ../tool deep/in; echo odd > "$(printf 'a\\nb\\377')"
        touch -d @1000000000 tool""",
    )
    (tmp_path / "tree/deep/er/large").write_bytes(os.urandom(3_000_000))
    kosa8("cp", tmp_path / "tree", f"{box.name}:/tmp")
    assert box.sh("stat -c '%U %a' /tmp/tree/tool").stdout == "agent 750\n"
    kosa8("cp", f"{box.name}:/tmp/tree", tmp_path / "back")
    assert listing(tmp_path / "back") == listing(tmp_path / "tree")
    assert (tmp_path / "back/empty").is_dir()
    assert (tmp_path / "back/locked").stat().st_mode & 0o777 == 0o555
    assert (tmp_path / "back/tool").stat().st_mtime == 1000000000


CASES = [
    ("file", "new", "new"),
    ("file", "old", "old"),
    ("file", "place", "place/file"),
    ("file", "new/", None),
    ("file", "no/where", None),
    ("folder", "new", "new/inner"),
    ("folder", "place", "place/folder/inner"),
    ("folder/.", "place", "place/inner"),
    ("folder", "old", None),
    ("missing", "new", None),
]
LAYOUT = "mkdir folder place; echo copied > file; cp file folder/inner; echo old > old"


@pytest.mark.parametrize(("source", "destination", "result"), CASES)
def test_it_lands_where_docker_would_put_it(kosa8, box, tmp_path, source, destination, result):
    there = f"/tmp/{tmp_path.name}"
    sh(tmp_path, LAYOUT)
    box.sh(f"mkdir {there}; cd {there}; {LAYOUT}")
    before = listing(tmp_path)
    status = 0 if result else 1
    kosa8("cp", f"{tmp_path}/{source}", f"{box.name}:{there}/{destination}", check=status)
    kosa8("cp", f"{box.name}:{there}/{source}", f"{tmp_path}/{destination}", check=status)
    if result:
        assert box.exec("cat", f"{there}/{result}").stdout == "copied\n"
        assert (tmp_path / result).read_text() == "copied\n"
    else:
        assert listing(tmp_path) == before


def test_a_link_is_followed_only_on_request(kosa8, box, tmp_path):
    box.sh("echo target > /tmp/target; ln -s target /tmp/pointer")
    kosa8("cp", f"{box.name}:/tmp/pointer", tmp_path / "link")
    kosa8("cp", "-L", f"{box.name}:/tmp/pointer", tmp_path / "file")
    assert os.readlink(tmp_path / "link") == "target"
    assert (tmp_path / "file").read_text() == "target\n"


def test_no_setuid_bit_or_device_comes_out(kosa8, box, tmp_path):
    box.sh("mkdir /trap; cd /trap; : > su; chmod 6755 su; mknod disk b 8 0; mkfifo p", user="root")
    assert "skipped" in kosa8("cp", f"{box.name}:/trap", tmp_path).stderr
    assert listing(tmp_path) == {"trap/su": (0o755, b"")}


def test_a_planted_link_is_never_written_through(kosa8, box, tmp_path):
    sh(tmp_path, "mkdir keys; echo mine > keys/id")
    keys = tmp_path / "keys"
    box.sh(f"mkdir /tmp/p; ln -s {keys} /tmp/p/folder; ln -s {keys}/id /tmp/p/file")
    kosa8("cp", f"{box.name}:/tmp/p/.", tmp_path / "out")
    box.sh("cd /tmp/p; rm folder file; mkdir folder; echo theirs > folder/id; cp folder/id file")
    kosa8("cp", f"{box.name}:/tmp/p/.", tmp_path / "out", check=1)
    kosa8("cp", f"{box.name}:/tmp/p/folder/id", tmp_path / "out/folder", check=1)
    kosa8("cp", f"{box.name}:/tmp/p/file", tmp_path / "out/file")
    assert (keys / "id").read_text() == "mine\n"


def test_the_state_folder_goes_neither_way(kosa8, box):
    key = kosa8.home / "audit/audit.key"
    assert "state folder" in kosa8("cp", key, f"{box.name}:/tmp", check=1).stderr
    assert "state folder" in kosa8("cp", f"{box.name}:/etc/passwd", key, check=1).stderr


def test_a_full_disk_leaves_the_old_file(kosa8, box):
    box.sh("dd if=/dev/zero of=/tmp/large bs=1M count=4")
    disk = outside.small_disk(1 << 20)
    sh(disk, "echo old > large")
    assert "disk.full" in kosa8("cp", f"{box.name}:/tmp/large", disk, check=1).stderr
    assert sh(disk, "ls -A; cat large") == "large\nold\n"


@pytest.mark.parametrize("words", [("a", "b"), ("a:x", "b:y"), ("a:", "b"), ("-", "a:/x")])
def test_wrong_usage(kosa8, words):
    kosa8("cp", *words, check=2)
