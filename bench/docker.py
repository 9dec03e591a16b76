"""A whole `docker run --rm`, beside `kosa8 run --rm` and crun on the same image."""

import json
import os
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import ROOT, SHARE, Kosa8
from harness.docker import Docker

from .lifecycle import await_spares
from .report import Report, milliseconds

CLI = ROOT / "build/test-tools/docker/bin/docker"
# crun does not support a host that mixes both kinds of cgroup, so there it sees only the newer.
CRUN_LOOP = """
    [ ! -d /sys/fs/cgroup/unified ] || mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
    for _ in $(seq "$1"); do
        start=${EPOCHREALTIME/./}
        crun --root state --cgroup-manager=disabled run floor
        echo $((${EPOCHREALTIME/./} - start))
    done"""


def measure_crun(runs: int) -> list[float]:
    """The floor: new namespaces on the host's own kernel, with no daemon, network or log."""
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder)
        quietly = partial(subprocess.run, check=True, capture_output=True)
        quietly(["unsquashfs", "-d", bundle / "rootfs", SHARE / "images/busybox.squashfs"])
        quietly(["crun", "spec", "--rootless"], cwd=bundle)
        config = json.loads((bundle / "config.json").read_text())
        config["process"] |= {"args": ["true"], "terminal": False}
        config["mounts"] = [
            mount for mount in config["mounts"] if mount["destination"] in ("/proc", "/dev")
        ]
        for key, own in {"uidMappings": os.getuid(), "gidMappings": os.getgid()}.items():
            config["linux"][key] = [{"containerID": 0, "hostID": own, "size": 1}]
        (bundle / "config.json").write_text(json.dumps(config))
        namespace = ["unshare", "--map-current-user", "--keep-caps", "--mount"]
        timed = quietly([*namespace, "bash", "-ec", CRUN_LOOP, "loop", str(runs)], cwd=bundle)
        return [int(microseconds) / 1000 for microseconds in timed.stdout.split()]


def run(report: Report) -> None:
    report.section("Docker")
    if not CLI.exists():
        print("\nSkipped: run `scripts/test-tools.sh docker`, which needs micromamba.")
        return
    with closing(Kosa8()) as kosa8:
        commands = {
            "docker": partial(Docker(kosa8, CLI), "run", "--rm", "busybox", "true"),
            "kosa8": partial(
                kosa8, "run", "--rm", "--no-workspace", "--image", "busybox", "--", "true"
            ),
        }
        samples: dict[str, list[float]] = {name: [] for name in commands}
        commands["kosa8"]()
        for _ in range(report.runs):
            for name, command in commands.items():
                await_spares(kosa8, "spares", 1)
                samples[name].append(milliseconds(command))
    work = "`docker run --rm busybox true`"
    report.ratio(
        f"{work}, beside `kosa8 run --rm`", samples["docker"], samples["kosa8"], "ms", at_most=2
    )
    try:
        floor = measure_crun(report.runs)
    except subprocess.CalledProcessError as failure:
        print(f"\ncrun does not run on this host: {failure.stderr.decode().strip()}")
        return
    report.ratio(f"{work}, beside `crun run`", samples["docker"], floor, "ms")
