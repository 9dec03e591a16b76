"""The CLI as a process that a test talks to, on pipes or on a terminal."""

import contextlib
import fcntl
import os
import select
import struct
import termios
from subprocess import DEVNULL, PIPE

PATIENCE = 60


@contextlib.contextmanager
def running(kosa8, *args, **options):
    pipes = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "bufsize": 0}
    with kosa8.popen(*args, **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.settings = termios.tcgetattr(self.slave)
        self.seen = b""
        self.resize(31, 101)

    def run(self, kosa8, *args):
        def take_control():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        return running(kosa8, *args, **streams, start_new_session=True, preexec_fn=take_control)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.master], [], [], PATIENCE)[0], (text, self.seen)
            self.seen += os.read(self.master, 65536)

    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.settings
