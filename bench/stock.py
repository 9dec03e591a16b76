"""The baseline: QEMU as it comes, unconfined, on the kernel, image and init that kosa8 uses."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import SHARE, Sandbox

from .guest import Guest

QEMU = os.environ.get("KOSA8_QEMU", "qemu-system-x86_64")
USER_NETWORK = "user,net=198.19.88.0/24,host=198.19.88.1,dns=198.19.88.3,ipv6=off"


class Stock:
    """Copies a running sandbox's CPU and kernel options, so that only the method differs."""

    def __init__(self, like: Sandbox) -> None:
        argv = Path(f"/proc/{like.inspect()['pid']}/cmdline").read_text().split("\0")
        self.options = [
            text
            for flag in ("-accel", "-cpu", "-smp", "-m")
            for text in argv[argv.index(flag) :][:2]
        ]
        self.options += ["-M", "microvm,acpi=on,rtc=on,pit=off,pic=off"]
        self.options += [
            "-kernel",
            str(SHARE / "vmlinux"),
            "-initrd",
            str(SHARE / "initramfs.cpio"),
        ]
        self.options += ["-append", like.exec("cat", "/proc/cmdline").stdout.strip()]
        self.folder = Path(tempfile.mkdtemp(prefix="stock"))
        self.empty_disk = self.folder / "empty.raw"
        lazy = "-Eassume_storage_prezeroed=1"
        subprocess.run(
            ["/usr/sbin/mkfs.ext4", "-q", lazy, self.empty_disk, "32G"],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def boot(self, netdev: str = USER_NETWORK) -> "StockMachine":
        """Returns once commands can run."""
        machine = StockMachine(self, netdev, self.empty_disk, "raw", None)
        machine.guest.mount()
        return machine

    def restore(self, source: "StockMachine", saved: Path) -> "StockMachine":
        return StockMachine(self, USER_NETWORK, source.disk, "qcow2", saved)

    def close(self) -> None:
        shutil.rmtree(self.folder)


class StockMachine:
    def __init__(
        self, stock: Stock, netdev: str, backing: Path, backing_format: str, saved: Path | None
    ) -> None:
        self.disk = Path(tempfile.mkdtemp(dir=stock.folder)) / "disk.qcow2"
        create = ["qemu-img", "create", "-qu", "-fqcow2", f"-F{backing_format}", f"-b{backing}"]
        subprocess.run([*create, self.disk, "32G"], check=True)
        (monitor, its_monitor), (control, its_control) = socket.socketpair(), socket.socketpair()
        passed = [os.dup(its_monitor.fileno()), os.dup(its_control.fileno())]
        its_monitor.close()
        its_control.close()
        argv = [QEMU, *stock.options, *_devices(self.disk, netdev, *passed)]
        if saved:
            passed.append(os.open(saved, os.O_RDONLY))
            argv += ["-incoming", f"fd:{passed[-1]}"]
        self.process = subprocess.Popen(argv, pass_fds=passed, stdin=subprocess.DEVNULL)
        for fd in passed:
            os.close(fd)
        self.monitor, self.replies = monitor, monitor.makefile("rb")
        self.command("qmp_capabilities")
        if saved and not self.command("query-status")["running"]:
            self._await("RESUME")
        self.guest = Guest(control)

    def _await(self, event: str, **data: str) -> None:
        while True:
            message = json.loads(self.replies.readline())
            if message.get("event") == event and data.items() <= message.get("data", {}).items():
                return

    def command(self, name: str, arguments: dict[str, Any] | None = None, *fds: int) -> Any:
        request = json.dumps({"execute": name, "arguments": arguments or {}}).encode()
        socket.send_fds(self.monitor, [request], fds)
        while True:
            message = json.loads(self.replies.readline())
            if "error" in message:
                raise RuntimeError(f"{name}: {message}")
            if "return" in message:
                return message["return"]

    def migrate_to(self, path: Path) -> None:
        """Saves it to a file, and lets it carry on."""
        events = [{"capability": "events", "state": True}]
        self.command("migrate-set-capabilities", {"capabilities": events})
        with path.open("wb") as file:
            self.command("getfd", {"fdname": "saved"}, file.fileno())
        self.command("migrate", {"uri": "fd:saved"})
        self._await("MIGRATION", status="completed")
        while self.command("query-status")["status"] == "finish-migrate":
            pass
        self.command("cont")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def _devices(disk: Path, netdev: str, monitor: int, control: int) -> list[str]:
    image = SHARE / "images/base.squashfs"
    return f"""
        -nodefaults -no-user-config -no-reboot -display none -serial null
        -global virtio-mmio.force-legacy=off
        -chardev socket,id=monitor,fd={monitor} -mon chardev=monitor,mode=control
        -drive if=none,id=image,format=raw,readonly=on,file.locking=off,file={image}
        -device virtio-blk-device,drive=image,serial=image
        -drive if=none,id=data,format=qcow2,file.locking=off,backing.file.locking=off,file={disk}
        -device virtio-blk-device,drive=data,serial=data
        -netdev {netdev},id=net -device virtio-net-device,netdev=net,mac=52:54:00:6b:38:0f
        -chardev socket,id=control,fd={control} -device virtio-serial-device,max_ports=2
        -device virtserialport,chardev=control,name=kosa8.control,nr=1
        -device virtio-scsi-device -fsdev synth,id=share
        -device virtio-9p-device,fsdev=share,mount_tag=share
    """.split()
