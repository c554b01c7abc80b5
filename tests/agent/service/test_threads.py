from quickthorn.errors import QuickthornError
from quickthorn.service import threads


def test_an_error_that_repeats_is_logged_once_but_not_hidden_for_ever(caplog, monkeypatch):
    def fail():
        raise QuickthornError("nft failed")

    for _ in range(3):
        threads.guarded(fail)
    assert caplog.messages == ["nft failed"]
    monkeypatch.setattr(threads, "REPEAT_S", 0)
    threads.guarded(fail)
    assert caplog.messages == ["nft failed"] * 2
