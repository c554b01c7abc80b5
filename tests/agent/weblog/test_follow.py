import shutil
from contextlib import closing

import pytest

from quickthorn.errors import InputError
from quickthorn.weblog.files import BLOCK_BYTES
from quickthorn.weblog.follow import Follower


@pytest.fixture
def path(tmp_path):
    (tmp_path / "access.log").write_text("old\n")
    return tmp_path / "access.log"


@pytest.fixture
def follower(path):
    with closing(Follower(path)) as follower:
        yield follower


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def drain(follower):
    lines = b"\n".join(follower.read()).decode().split()
    return lines + drain(follower) if follower.backlog else lines


def test_it_starts_at_the_end_and_waits_for_whole_lines(path, follower):
    append(path, "one\ntw")
    assert drain(follower) == ["one"]
    append(path, "o\n")
    assert drain(follower) == ["two"]


def test_a_renamed_file_is_read_for_as_long_as_the_server_writes_there(path, follower):
    many = [f"line{number}" for number in range(BLOCK_BYTES // 3)]
    append(path, "\n".join([*many, ""]))
    old = path.rename(path.with_suffix(".log.1"))
    path.write_text("new\n")
    assert drain(follower) == [*many, "new"]
    append(old, "straggler\n")
    assert drain(follower) == ["straggler"]


def test_copy_and_truncate_loses_nothing_even_if_the_file_has_regrown(path, follower):
    append(path, "unread\n")
    shutil.copy(path, path.with_suffix(".log.1"))
    path.write_text("longer-than-all-before\n")
    assert drain(follower) == ["unread", "longer-than-all-before"]
    assert drain(follower) == []


def test_truncation_without_a_copy(path, follower):
    path.write_text("a\n")
    assert drain(follower) == ["a"]


def test_a_file_that_is_gone_and_comes_back(path, follower):
    path.unlink()
    assert (drain(follower), follower.missing) == ([], True)
    path.write_text("back\n")
    assert (drain(follower), follower.missing) == (["back"], False)


def test_a_file_that_is_moved_away_and_back_is_not_read_twice(path, follower):
    away = path.rename(path.with_name("away"))
    path.write_text("new\n")
    assert drain(follower) == ["new"]
    away.replace(path)
    append(path, "more\n")
    assert drain(follower) == ["more"]


def test_a_longer_copy_that_replaces_the_file_is_not_read_from_its_start(path, follower):
    path.with_name("copy").write_text("old\nmore\n")
    path.with_name("copy").replace(path)
    assert drain(follower) == ["more"]


def test_what_cannot_grow_is_refused(path):
    path.write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError, match="compressed"):
        Follower(path)
    with pytest.raises(InputError, match="plain file"):
        Follower(path.parent)
