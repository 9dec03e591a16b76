"""Signed policies, other users and an /etc/kosa8, for the tests of governance."""

import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import BIN, Kosa8, outside


class Keeper:
    """Holds a trust root, and writes and signs policies with rising serials."""

    def __init__(self, folder):
        self.folder, self.serials = Path(folder), itertools.count(1)
        self.root = self.key("root")

    def key(self, name):
        Kosa8(self.folder)("key", "new", self.folder / name)
        return self.folder / name

    def signed(self, keys=None, **fields):
        policy = {"version": 1, "serial": next(self.serials), **fields}
        path = self.folder / f"policy-{policy['serial']}.json"
        path.write_text(json.dumps(policy))
        for key in keys or [self.root]:
            Kosa8(self.folder)("policy", "sign", path, "--key", key)
        return path

    def install(self, kosa8, *flags, **fields):
        trust = ("--trust", f"{self.root}.pub")
        return kosa8("policy", "install", self.signed(**fields), *trust, *flags)


def refused(kosa8, code, *args, **options):
    """Runs a command that must fail with `code`."""
    __tracebackhide__ = True
    result = kosa8(*args, check=False, **options)
    assert result.returncode != 0 and f"[{code}]" in result.stderr, result
    return result.stderr


def log_of(kosa8, *flags):
    lines = kosa8("audit", "log", "--json", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


class WithEtc(Kosa8):
    """Each command, and the daemon that it starts, sees `etc` as /etc/kosa8."""

    SCRIPT = """
        place=$(mktemp -d) && mkdir "$place/real" "$place/etc" "$place/etc/kosa8"
        mount --rbind /etc "$place/real"
        find "$place/real" -mindepth 1 -maxdepth 1 ! -name kosa8 -exec ln -s -t "$place/etc" {} +
        mount --bind "$place/etc" /etc
        mount --bind "$0" /etc/kosa8
        exec setpriv --inh-caps=-all --ambient-caps=-all "$@"
    """

    def __init__(self, etc, env=None):
        super().__init__(env=env)
        self.etc = etc

    def popen(self, *args, env=None, **options):
        unshare = ["unshare", "--map-current-user", "--keep-caps", "--mount"]
        argv = [*unshare, "sh", "-ec", self.SCRIPT, self.etc, BIN / "kosa8", *map(str, args)]
        return subprocess.Popen(argv, env=self.environment(env), **options)


class AsUser(Kosa8):
    """The CLI under another user ID, with $KOSA8_HOST set. Only a run that root started can."""

    def __init__(self, uid, socket, env=None):
        super().__init__("/nonexistent", {"KOSA8_HOST": f"unix://{socket}", **(env or {})})
        self.uid = uid

    def popen(self, *args, env=None, **options):
        """A local process that passes on what the other user's printed, and its status."""
        argv = ["sh", "-c", '"$@" </dev/null; echo $? >&0', "sh", str(BIN / "kosa8")]
        ready, status = os.pipe()
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, open(ready):
            try:
                fds = [status, out.fileno(), err.fileno()]
                outside.start_as(self.uid, [*argv, *map(str, args)], self.environment(env), fds)
            finally:
                os.close(status)
            o, e = out.fileno(), err.fileno()
            script = f"read code <&{ready}; cat /dev/fd/{o}; cat /dev/fd/{e} >&2; exit $code"
            return subprocess.Popen(["bash", "-c", script], pass_fds=[ready, o, e], **options)
