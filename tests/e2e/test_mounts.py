"""Named volumes, and bind mounts within what the daemon allows."""

import os
import signal
import socket
import stat

import pytest
from harness import wait_until

BUSYBOX = "--image=busybox"


def test_a_volume_outlives_its_sandboxes_and_goes_back_with_a_rewind(kosa8, new_sandbox):
    first = new_sandbox(BUSYBOX, "-v", "notes:/home/agent")
    first.sh("echo one > log")
    kosa8("checkpoint", first)
    first.sh("echo undone >> log")
    kosa8("rewind", first, "-y")
    clone = kosa8("fork", first, "-n", 1).stdout.strip()
    kosa8("exec", clone, "--", "sh", "-c", "echo clone >> log")
    kosa8("rm", clone)
    assert "volume.conflict" in kosa8("create", BUSYBOX, "-v", "notes:/a", check=1).stderr
    assert "volume.conflict" in kosa8("volume", "rm", "notes", check=1).stderr
    kosa8("rm", first)

    second = new_sandbox(BUSYBOX, "-v", "notes:/elsewhere")
    assert second.sh("cat /elsewhere/log; stat -c %U /elsewhere").stdout == "one\nagent\n"
    assert kosa8.json("volume", "inspect", "notes")["holder"] == second.name


@pytest.mark.soak
def test_a_volume_changes_hands_across_a_crash(private_kosa8):
    kosa8 = private_kosa8
    first = kosa8.create(BUSYBOX, "-v", "data:/data")
    first.sh("echo one > /data/log; ln -s /etc /data/link; sync", user="root")
    kosa8("checkpoint", first)
    reader = kosa8.create(BUSYBOX, "-v", "data:/copy:ro")
    assert reader.sh("cat /copy/log; touch /copy/x", user="root", check=1).stdout == "one\n"
    kosa8.kill_daemon()

    second = kosa8.create(BUSYBOX, "-v", "data:/data")
    second.sh("echo two >> /data/log", user="root")
    kosa8("stop", second)
    assert "volume.conflict" in kosa8("rewind", first, "-y", check=1).stderr
    kosa8("start", first)
    assert first.sh("cat /data/log; readlink /data/link").stdout == "one\ntwo\n/etc\n"
    kosa8("rm", first, second, reader)
    kosa8("volume", "rm", "data")
    assert kosa8.json("volume", "ls")["volumes"] == []


@pytest.mark.soak
def test_a_stalled_guest_delays_only_its_own_volume(private_kosa8):
    kosa8 = private_kosa8
    holder = kosa8.create(BUSYBOX, "-v", "slow:/data")
    holder.sh("echo kept > /data/log", user="root")
    kosa8("volume", "create", "other")
    os.kill(stalled := holder.inspect()["pid"], signal.SIGSTOP)
    with kosa8.popen("create", "reader", BUSYBOX, "-v", "slow:/copy:ro") as reader:
        try:
            wait_until(lambda: any((kosa8.home / "layers/drafts").iterdir()), 120)
            kosa8("volume", "rm", "other", timeout=60)
            assert reader.poll() is None
        finally:
            os.kill(stalled, signal.SIGCONT)
    assert kosa8("exec", "reader", "--", "cat", "/copy/log").stdout == "kept\n"


def test_binds_keep_to_what_is_allowed_and_the_host_enforces_read_only(private_kosa8, tmp_path):
    kosa8 = private_kosa8
    for name in ("shown", "open", "hidden"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name + "\n")
    (tmp_path / "shown/out").symlink_to(tmp_path / "hidden")
    allowed = [tmp_path / "shown", f"{tmp_path}/open:rw", kosa8.home]
    kosa8("daemon", "start", *(f"--allow-mount={folder}" for folder in allowed))
    assert "daemon.conflict" in kosa8("daemon", "start", "--allow-mount", tmp_path, check=1).stderr

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "open/socket"))
        for source, read_only in [
            (tmp_path / "hidden", True),
            (tmp_path / "shown/out", True),
            (tmp_path / "shown/../hidden", True),
            (tmp_path / "shown", False),
            (tmp_path / "open/socket", True),
            (kosa8.home, True),
            (kosa8.home / "state.db", True),
        ]:
            mount = {"type": "bind", "source": str(source), "target": "/m", "read_only": read_only}
            status, reply = kosa8.api("POST", "/v1/sandboxes", {"mounts": [mount]})
            assert (status, reply["error"]["code"]) == (403, "share.denied"), source

    mounts = ["./shown:/shown", "./open:/open:rw", "./shown/file:/etc/one"]
    box = kosa8.create(BUSYBOX, *(f"--volume={each}" for each in mounts), cwd=tmp_path)
    assert (
        box.sh("cat /shown/file /etc/one; echo in > /open/new", user="root").stdout == "shown\n" * 2
    )
    assert (tmp_path / "open/new").read_text() == "in\n"
    script = "mount -o remount,bind,rw /shown && echo remounted; cd /shown; echo >file; cat out/*"
    assert box.sh(script, user="root", check=1).stdout == "remounted\n"
    assert (tmp_path / "shown/file").read_text() == "shown\n"
    box.sh("cd /open; mkdir -m 2775 team && mkdir team/a && chmod 755 new", user="root")
    box.sh("cp -p /bin/busybox /open/program; chmod u+s /open/program", user="root", check=1)
    assert not (tmp_path / "open/program").stat().st_mode & stat.S_ISUID
    assert "share.conflict" in kosa8("checkpoint", box, check=1).stderr

    kosa8("daemon", "stop")
    assert "share.denied" in kosa8("start", box, check=1).stderr
