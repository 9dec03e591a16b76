"""What the tests of lifecycle and time travel share."""

import contextlib
import json
import sqlite3
import time
from pathlib import Path

from harness import Sandbox, wait_until


def start_scribe(box):
    box.exec("python3", "-c", Path(__file__).with_name("scribe_guest.py").read_text(), flags=["-d"])
    wait_until(lambda: box.exec("test", "-p", "/tmp/verdict", check=False).returncode == 0, 120)


def scribe_count(box):
    """How many blocks the scribe has written, once it has found them all intact."""
    verdict = box.exec("head", "-n1", "/tmp/verdict").stdout.split()
    assert verdict[0] == "ok", verdict
    return int(verdict[1])


def assert_clock_is_right(box):
    before = time.time()
    now = int(box.exec("date", "+%s").stdout)
    assert int(before - 0.5) <= now <= time.time() + 0.5


def fork(box, count=1, *flags):
    names = box.kosa8("fork", box, "-n", count, *flags).stdout.split()
    return [Sandbox(box.kosa8, name) for name in names]


def names(kosa8):
    return [each["name"] for each in kosa8.json("ls")["sandboxes"]]


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def machine_files(kosa8):
    """What sandboxes and their machines own in the state folder, layers apart."""
    folders = ("sandboxes", "disks", "layers/drafts")
    return {path for folder in folders for path in (kosa8.home / folder).glob("*")}


def layers(kosa8):
    return {path for path in (kosa8.home / "layers").iterdir() if path.is_file()}


def flip_a_byte(path, at=-1):
    with path.open("r+b") as file:
        at %= path.stat().st_size
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1]))


@contextlib.contextmanager
def stored_record(kosa8, kind, key):
    """Stops the daemon, and yields one of its records. Changes to it are written back."""
    kosa8("daemon", "stop")
    with contextlib.closing(sqlite3.connect(kosa8.home / "state.db")) as db, db:
        where = "WHERE kind = ? AND key = ?"
        record = json.loads(
            db.execute(f"SELECT body FROM records {where}", (kind, key)).fetchone()[0]
        )
        yield record
        db.execute(f"UPDATE records SET body = ? {where}", (json.dumps(record), kind, key))


def log_entries(kosa8, action):
    lines = (kosa8.home / "audit/audit.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["action"] == action]
