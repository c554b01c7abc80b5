import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from quickthorn.errors import InputError
from quickthorn.outputs.outbox import Outbox
from tests.support.agent import make_alert


def ids(outbox):
    return [json.loads(payload)["id"] for _, payload in outbox.after(0, 100_000)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "outbox.sqlite"


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k", "tmpfs", tmp_path], check=True)
    yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", tmp_path], check=True)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_what_was_not_acknowledged_is_there_for_the_next_run(path):
    with closing(Outbox(path, 10)) as outbox:
        outbox.add([make_alert(number) for number in range(3)])
        outbox.settle([(outbox.after(0, 3)[1][0], True)])
    assert ids(Outbox(path, 10)) == ["0-open", "2-open"]
    assert path.stat().st_mode & 0o077 == 0


def test_when_full_updates_go_first_and_the_loss_is_remembered(path):
    outbox = Outbox(path, 3)
    outbox.add([make_alert(0), make_alert(0, "update"), make_alert(0, "closed"), make_alert(1)])
    assert ids(outbox) == ["0-open", "0-closed", "1-open"]
    outbox.add([make_alert(1, "update"), make_alert(2)])
    assert ids(outbox) == ["0-closed", "1-open", "2-open"]
    assert Outbox(path, 3).dropped == 3


def test_incidents_left_open_are_closed_once(path):
    Outbox(path, 10).add([make_alert(0), make_alert(1), make_alert(0, "closed"), make_alert(1, "update")])
    outbox = Outbox(path, 10)
    assert (outbox.close_open_incidents(), outbox.close_open_incidents()) == (1, 0)
    last = json.loads(outbox.after(0, 10)[-1][1])
    assert (last["incident"], last["status"], last["evidence"]["closed_by"]) == ("1", "closed", "restart")
    assert len(set(ids(outbox))) == 5


def test_a_full_disk_loses_nothing_and_is_used_again_when_it_has_room(path, small_disk, caplog):
    outbox = Outbox(path, 1000)
    for number in range(0, 300, 10):
        outbox.add([make_alert(number + offset) for offset in range(10)])
    outbox.return_to_disk()
    assert not outbox.durable
    assert "disk is full" in caplog.text
    small_disk("size=4m")
    outbox.return_to_disk()
    assert ids(Outbox(path, 1000)) == [f"{number}-open" for number in range(300)]


def test_a_read_only_disk_still_gives_up_its_alerts(path, small_disk):
    with closing(Outbox(path, 10)) as outbox:
        outbox.add([make_alert(0)])
    small_disk("ro")
    outbox = Outbox(path, 10)
    outbox.add([make_alert(1)])
    assert (ids(outbox), outbox.durable) == (["0-open", "1-open"], False)


def test_a_damaged_file_is_kept_aside(path):
    path.write_bytes(b"not a database" * 100)
    outbox = Outbox(path, 10)
    outbox.add([make_alert(0)])
    assert (ids(outbox), outbox.durable) == (["0-open"], True)
    assert path.with_suffix(".damaged").read_bytes() == b"not a database" * 100


def test_a_newer_format_is_refused(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer Quickthorn"):
        Outbox(path, 10)


def test_an_open_incident_with_an_infinite_figure_does_not_stop_the_next_start(path):
    Outbox(path, 10).add([make_alert(evidence={"bytes_per_s": float("inf"), "flows": 3})])
    outbox = Outbox(path, 10)
    outbox.close_open_incidents()
    assert json.loads(outbox.after(0, 10)[-1][1])["evidence"] == {"flows": 3, "closed_by": "restart"}


def test_damage_during_a_run_is_counted_and_a_new_file_begins(path):
    outbox = Outbox(path, 10)
    outbox.add([make_alert(0), make_alert(1)])
    path.write_bytes(b"not a database" * 1000)
    outbox.add([make_alert(2)])
    outbox.return_to_disk()
    assert (outbox.dropped, outbox.durable, ids(Outbox(path, 10))) == (2, True, ["2-open"])
    assert path.with_suffix(".damaged").read_bytes() == b"not a database" * 1000


@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"])
def test_a_file_that_is_deleted_or_emptied_during_a_run_is_made_anew(path, mishap):
    outbox = Outbox(path, 10)
    mishap(path)
    outbox.add([make_alert(0)])
    outbox.return_to_disk()
    assert ids(Outbox(path, 10)) == ["0-open"]
