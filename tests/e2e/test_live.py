"""--live shares one host folder."""

import socket

import pytest
from harness import BIN
from machines import names


def test_changes_cross_at_once_and_saving_is_refused_clearly(kosa8, new_sandbox, repository):
    (repository.parent / "beside").write_text("private")
    (repository / "link").symlink_to(repository.parent / "beside")
    box = new_sandbox("--workspace", repository, "--live")
    box.sh(
        "mkdir made && echo guest > made/a && mv made/a made/b && chmod +x made/b && ln -s b made/c"
    )
    assert (repository / "made/c").read_text() == "guest\n"
    assert (repository / "made/b").stat().st_mode & 0o100
    (repository / "README").write_text("host\n")
    assert box.sh("cat README; git log --format=%s").stdout == "host\nFirst commit\n"
    assert "private" not in box.sh("cat link ../beside", user="root", check=1).stdout

    for command in (["checkpoint"], ["fork"], ["suspend"], ["snapshot", "create"]):
        assert "share.conflict" in kosa8(*command, box, check=1).stderr
    kosa8("stop", box)
    kosa8("start", box)
    assert box.sh("rm -r made; cat README").stdout == "host\n"
    assert not (repository / "made").exists()


@pytest.mark.parametrize("through_link", [False, True])
def test_sockets_and_the_state_folder_are_never_shared(kosa8, tmp_path, through_link):
    before = names(kosa8)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "socket"))
        refused = [
            tmp_path / "socket",
            kosa8.home,
            kosa8.home / "audit",
            kosa8.home.parent,
            "/",
            BIN,
        ]
        for number, path in enumerate(refused):
            if through_link:
                (tmp_path / str(number)).symlink_to(path)
                path = tmp_path / str(number)
            status, reply = kosa8.api("POST", "/v1/sandboxes", {"live": str(path)})
            assert (status, reply["error"]["code"]) == (403, "share.denied"), path
    assert names(kosa8) == before


def test_the_folder_is_checked_again_at_each_start(kosa8, new_sandbox, repository):
    box = new_sandbox("--image", "busybox", "--workspace", repository, "--live")
    kosa8("stop", box)
    repository.rename(repository.with_name("moved"))
    repository.symlink_to(kosa8.home)
    assert "share.denied" in kosa8("start", box, check=1).stderr
