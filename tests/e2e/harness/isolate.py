"""isolate.py COMMAND...: runs COMMAND as an ordinary user, in namespaces with no route out.

COMMAND starts in a copy of the repository. Its network is joined to one other namespace, the
outside, where this process stays as PID 1. From there it serves harness/outside.py: sockets and
programs on the tests' own hosts. Whatever still runs when COMMAND ends dies with this process.
"""

import ctypes
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[3]
CLONE_NEWNET = 0x40000000
OUTSIDE_NETWORKS = ["192.0.2.0/24", "198.51.100.0/24"]
HOST_ADDRESS, ROUTER_ADDRESS = "203.0.113.2", "203.0.113.1"
PRIVATE_FILES = {
    "resolv.conf": "nameserver 192.0.2.53\n",
    "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
KEPT_VARIABLES = ("KOSA8_", "PYTEST_", "CI", "COLUMNS", "TERM", "ASAN_", "UBSAN_")


def sh(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kosa8"
    return Path(os.environ.get("KOSA8_CACHE") or default)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def fill_stage(stage: Path) -> None:
    """Copies what the run needs to where its user can read it, and `make` cannot change it."""
    shutil.copytree(
        REPOSITORY,
        stage / "repo",
        symlinks=True,
        ignore=lambda folder, _: [".git", "build"] if Path(folder) == REPOSITORY else [],
    )
    for part in ("build/bin", "build/sdk", "build/share", "build/tools"):
        if (REPOSITORY / part).is_dir():
            shutil.copytree(REPOSITORY / part, stage / "repo" / part, copy_function=link_or_copy)
    for name in ("home", "tmp", "cache/npm"):
        (stage / name).mkdir(parents=True)
    if os.getuid() == 0:
        user = pwd.getpwnam("nobody")
        owner = f"{user.pw_uid}:{user.pw_gid}"
        sh(f"cd {stage}; chmod -R a+rX .; chown -R {owner} home tmp cache")
    for tarball in cache_folder().glob("npm/*.tgz"):
        link_or_copy(str(tarball), str(stage / "cache/npm" / tarball.name))
        (stage / "cache/npm" / tarball.name).chmod(0o644)


def mount_tools(stage: Path) -> None:
    """Shows what scripts/test-tools.sh installed, which may lie where the run's user cannot go."""
    for tool in REPOSITORY.glob("build/test-tools/*"):
        if tool.is_dir():
            place = stage / "repo/build/test-tools" / tool.name
            place.mkdir(parents=True)
            subprocess.run(["mount", "--bind", "-o", "ro", tool, place], check=True)


def mount_overlay(stage: Path) -> None:
    """Puts the files of $KOSA8_TEST_OVERLAY, such as sanitized programs, in place of build/'s."""
    overlay = os.environ.get("KOSA8_TEST_OVERLAY")
    for path in filter(Path.is_file, Path(overlay).rglob("*")) if overlay else ():
        place = stage / "repo/build" / path.relative_to(str(overlay))
        if not place.exists():
            place.touch()
        subprocess.run(["mount", "--bind", path, place], check=True)


def unprivileged(uid: int | None = None) -> list[str]:
    """A command prefix that gives up root, or the capabilities of our user namespace."""
    prefix = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    if os.getuid() != 0:
        if uid:
            raise OSError("only a run that root started can act as other users")
        return prefix
    if uid:
        return [*prefix, f"--reuid={int(uid)}", f"--regid={int(uid)}", "--clear-groups"]
    user, kvm = pwd.getpwnam("nobody"), Path("/dev/kvm")
    kvm_group = kvm.stat().st_gid if kvm.exists() else 0
    groups = f"--groups={kvm_group}" if kvm_group else "--clear-groups"
    return [*prefix, f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", groups]


def environment(stage: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name.startswith(KEPT_VARIABLES)}
    return {
        **kept,
        "PATH": f"{stage}/repo/build/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "HOME": f"{stage}/home",
        "TMPDIR": f"{stage}/tmp",
        "LANG": "C.UTF-8",
        "PYTHONPATH": f"{stage}/repo/tests/e2e",
        "PYTHONDONTWRITEBYTECODE": "1",
        "KOSA8_HOME": f"{stage}/home/kosa8",
        "KOSA8_CACHE": f"{stage}/cache",
        "KOSA8_TEST_OUTSIDE": f"{stage}/outside.sock",
        "GIT_AUTHOR_NAME": "Test",
        "GIT_AUTHOR_EMAIL": "test@example.test",
        "GIT_COMMITTER_NAME": "Test",
        "GIT_COMMITTER_EMAIL": "test@example.test",
    }


def make_networks(stage: Path) -> str:
    """Moves this process to the outside. Returns the path of the namespace that it left."""
    for name, text in PRIVATE_FILES.items():
        (stage / name).write_text(text)
        sh(f"mount --bind {stage}/{name} /etc/{name}")
    if Path("/etc/kosa8").is_dir():  # This host's own policy is not the tests'.
        sh("mount -t tmpfs -o mode=755 tmpfs /etc/kosa8")
    inside = f"/proc/1/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    both = "ip link set lo up; echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start"
    routes = [f"ip route add {network} via {ROUTER_ADDRESS}" for network in OUTSIDE_NETWORKS]
    sh(f"""{both}
        ip link add name outside type veth peer name host netns {inside}
        ip address add {ROUTER_ADDRESS}/24 dev outside
        ip link set dev outside up
        for net in {" ".join(OUTSIDE_NETWORKS)}; do ip route add local $net dev lo; done
        nsenter --net={inside} sh -ec '{both}
            ip address add {HOST_ADDRESS}/24 dev host
            ip link set dev host up
            {"; ".join(routes)}'""")
    return inside


def answer(stage: Path, client: socket.socket) -> None:
    data, fds, _, _ = socket.recv_fds(client, 1 << 20, 3)
    request: dict[str, Any] = json.loads(data)
    if request["make"] == "socket":
        with socket.socket(socket.AF_INET, request["type"]) as made:
            socket.send_fds(client, [b"{}"], [made.fileno()])
    elif request["make"] == "disk":
        folder = tempfile.mkdtemp(prefix="d", dir=stage)
        sh(f"mount -t tmpfs -o size={int(request['size'])} tmpfs {folder}")
        client.send(json.dumps({"path": folder}).encode())
    else:
        # The caller's variables take effect only once privileges are gone.
        variables = [f"{name}={value}" for name, value in request["env"].items()]
        prefix = unprivileged(request.get("uid"))
        argv = [*prefix, "env", "-i", "-C", request["cwd"], *variables, *request["argv"]]
        actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)]
        pid = os.posix_spawnp(argv[0], argv, os.environ, file_actions=actions, setpgroup=0)
        client.send(json.dumps({"pid": pid}).encode())
    for fd in fds:
        os.close(fd)


def serve(stage: Path, listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client:
            try:
                answer(stage, client)
            except (OSError, subprocess.CalledProcessError) as error:
                client.send(json.dumps({"error": str(error)}).encode())


def supervise(stage: Path, command: list[str]) -> int:
    mount_tools(stage)
    mount_overlay(stage)
    inside = make_networks(stage)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"{stage}/outside.sock")
    os.chown(stage / "outside.sock", (stage / "home").stat().st_uid, -1)
    listener.listen()
    threading.Thread(target=serve, args=(stage, listener), daemon=True).start()
    argv = ["nsenter", f"--net={inside}", *unprivileged(), *command]
    child = subprocess.Popen(argv, cwd=stage / "repo", env=environment(stage))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def main() -> int:
    if sys.argv[1] == "--supervise":
        return supervise(Path(sys.argv[2]), sys.argv[3:])
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Tests send it, and nohup would mute it.
    # Short, because a Unix socket's path may hold only 108 bytes.
    stage = Path(tempfile.mkdtemp(prefix="k8", dir="/tmp"))
    try:
        fill_stage(stage)
        user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
        unshare = ["unshare", *user, "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        script = [sys.executable, "-I", __file__, "--supervise", str(stage), *sys.argv[1:]]
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.run(unshare + script, check=False).returncode
    finally:
        if os.environ.get("KOSA8_TEST_KEEP"):
            print(f"The run's files are in {stage}", file=sys.stderr)
        else:
            subprocess.run(
                ["sh", "-c", 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }', stage]
            )


if __name__ == "__main__":
    sys.exit(main())
