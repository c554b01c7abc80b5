import logging
import sys
from types import SimpleNamespace

from quickthorn.service import progress


def test_a_terminal_gets_a_bar_that_is_wiped_before_a_log_line(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "FIRST_S", 0)
    with progress.Progress([SimpleNamespace(progress=0.25)]) as shown:
        shown.update()
        assert "[######------------------] 25%" in capsys.readouterr().err
        logging.getLogger(__name__).warning("cut off")
        assert capsys.readouterr().err == "\r\x1b[K"


def test_a_short_replay_shows_nothing_and_a_long_one_logs(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    progress.Progress([SimpleNamespace(progress=0.25)]).update()
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    progress.Progress([SimpleNamespace(progress=0.5)]).update()
    assert [message[:8] for message in caplog.messages] == ["Read 50%"]
