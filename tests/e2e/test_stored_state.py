"""Records that version 0.1.0 stored still open. Their layers are too large to keep here."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import ROOT

FIXTURES = ROOT / "tests/fixtures/snapshot-v1"


def load(kosa8, change=""):
    with closing(sqlite3.connect(kosa8.home / "state.db")) as db:
        db.executescript((FIXTURES / "state.sql").read_text() + change)
    (kosa8.home / "keys").mkdir()
    shutil.copy(FIXTURES / "seal.pub", kosa8.home / "keys")


def test_version_1_records_open_and_their_seals_hold(empty_kosa8):
    kosa8 = empty_kosa8
    load(kosa8)
    kept, clone = kosa8.json("ls")["sandboxes"]
    assert (kept["state"], clone["state"], clone["parent"]) == ("suspended", "stopped", "kept")
    assert (kept["env"], kept["classification"]) == ({"COLOUR": "green"}, "internal")
    assert kept["network"]["allow"] == ["a.example.test"] and kept["ports"][0]["guest"] == 80
    (checkpoint,) = kosa8.json("checkpoints", "kept")["checkpoints"]
    assert (checkpoint["label"], checkpoint["sealed"]) == ("first", True)
    # The seal is checked first, so getting as far as a layer shows that it held.
    assert "is missing" in kosa8("snapshot", "export", "named", check=1).stderr


def test_a_version_1_export_is_understood(empty_kosa8):
    refusal = empty_kosa8("snapshot", "import", FIXTURES / "export-header", check=1).stderr
    assert "ends early" in refusal


@pytest.mark.parametrize(
    "change",
    [
        "PRAGMA user_version = 2",
        "UPDATE records SET body = json_set(body, '$.version', 2) WHERE kind = 'sandbox'",
        "UPDATE records SET body = json_set(body, '$.manifest.version', 2) WHERE kind = 'snapshot'",
    ],
)
def test_state_from_a_later_version_is_refused_and_left_alone(empty_kosa8, change):
    load(empty_kosa8, change)
    layer = empty_kosa8.home / "layers" / ("a" * 64)
    layer.parent.mkdir()
    layer.write_text("named only by a record that cannot be read")
    assert "Upgrade kosa8" in empty_kosa8("ls", check=1).stderr
    assert layer.exists()
