"""What guestd does for a sandbox besides running its commands."""

import pytest
from harness import wait_until

CONNECTIONS = """
import socket, sys
listener = socket.create_server(("", 7000))
inside = [socket.create_connection((host, 7000)) for host in ("127.0.0.1", "198.19.88.15")]
accepted = [listener.accept()[0] for _ in inside]
address = socket.gethostbyname(sys.argv[1])
outside = [socket.create_connection((host, 7000)) for host in (address, "::ffff:" + address)]
print("connected", flush=True)
for silent in outside:
    try:
        silent.recv(1)
    except ConnectionError:
        print("aborted")
for near, far in zip(inside, accepted):
    near.send(b"alive")
    print(far.recv(5).decode())
"""


def test_a_restore_aborts_idle_outside_connections_and_no_others(kosa8, new_sandbox, internet):
    server = internet.tcp("idle.example.test", 7000)
    box = new_sandbox("--egress-allow", f"{server.name}:7000")
    box.exec("python3", "-c", CONNECTIONS, server.name, flags=["-d"])
    wait_until(lambda: kosa8("logs", box).stdout == "connected\n")
    kosa8("checkpoint", box)
    assert kosa8("logs", box).stdout == "connected\n"
    kosa8("rewind", box, "-y")
    expected = ["connected", "aborted", "aborted", "alive", "alive"]
    wait_until(lambda: kosa8("logs", box).stdout.split() == expected)


def test_a_restore_keeps_the_users_hosts_entries(kosa8, new_sandbox):
    box = new_sandbox("--image", "busybox")
    box.sh("printf '192.0.2.9 mine' >>/etc/hosts", user="root")
    kosa8("checkpoint", box)
    kosa8("rewind", box, "-y")
    hosts = box.exec("cat", "/etc/hosts").stdout
    assert "192.0.2.9 mine\n" in hosts and hosts.count("127.0.1.1") == 1


def test_a_sandbox_that_lost_its_accounts_can_still_be_entered(new_sandbox):
    box = new_sandbox("--image", "busybox")
    box.sh("rm /etc/passwd /etc/group; mkfifo /etc/passwd", user="root")
    owner = ["stat", "-Lc", "%u", "/proc/self"]
    assert box.exec(*owner, user="root").stdout == "0\n"
    assert box.exec(*owner).stdout == "1000\n"


def test_the_default_user_can_write_to_a_live_share_and_to_home(new_sandbox, repository):
    box = new_sandbox("--image", "busybox", "--live", "--workspace", repository)
    assert box.sh("echo more >>README; mkdir new; touch ~/own; whoami").stdout == "agent\n"
    assert (repository / "README").read_text() == "hello\nmore\n"
    assert (repository / "new").is_dir()


@pytest.mark.soak
def test_a_busy_guest_survives_its_kernel_patching_itself(new_sandbox):
    script = """
        while :; do cat /proc/uptime >/dev/null; done &
        while :; do usleep 10; done &
        for _ in $(seq 150); do
            echo 1 >/proc/sys/kernel/sched_schedstats
            echo 0 >/proc/sys/kernel/sched_schedstats
        done
        echo survived"""
    box = new_sandbox("--image", "busybox")
    assert box.exec("sh", "-ec", script, user="root", timeout=900).stdout == "survived\n"


def test_the_log_names_the_fault_that_ended_a_guest(kosa8, new_sandbox):
    box = new_sandbox("--image", "busybox")
    crash = "echo '<0>Oops: the first fault' >/dev/kmsg; echo c >/proc/sysrq-trigger"
    box.sh(crash, user="root", check=False)
    wait_until(lambda: box.inspect()["state"] == "stopped")
    assert "Oops: the first fault" in (kosa8.home / "kosa8d.log").read_text()
