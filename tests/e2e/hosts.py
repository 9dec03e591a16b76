"""The CLI on a host that differs from this one."""

import subprocess

from harness import BIN, Kosa8


class Altered(Kosa8):
    """Each command, and the daemon that it starts, runs after `script` in namespaces of its own."""

    def __init__(self, kosa8, script):
        super().__init__(kosa8.home, kosa8.env)
        self.script = f'{script}\nexec /usr/bin/setpriv --inh-caps=-all --ambient-caps=-all "$@"'

    def popen(self, *args, env=None, **options):
        unshare = ["/usr/bin/unshare", "--map-current-user", "--keep-caps", "--mount"]
        argv = [*unshare, "/bin/sh", "-ec", self.script, "sh", BIN / "kosa8", *map(str, args)]
        return subprocess.Popen(argv, env=self.environment(env), **options)


def with_file(kosa8, path, replacement):
    return Altered(kosa8, f"/usr/bin/mount --bind {replacement} {path}")
