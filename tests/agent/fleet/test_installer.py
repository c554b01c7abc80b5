import errno
import hashlib
import os

import pytest
from msgspec.structs import replace

from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet import store, trial
from quickthorn.fleet.installer import Installer, Update
from quickthorn.fleet.protocol import PURPOSE, Offer
from quickthorn.fleet.store import Store


class Gateway:
    def __init__(self, folder, key):
        self.folder, self.key, self.serial = folder, key, 0
        self.start()

    def start(self, trusted=None):
        self.running = None
        self.installer = Installer(Store(self.folder))
        self.installer.restore([self.key.public] if trusted is None else trusted, self.swap)
        return self.running

    def swap(self, models):
        self.running = models and models[0].spec.name

    def install(self, path, pieces=None, swap=None):
        content, self.serial = path.read_bytes(), self.serial + 1
        digest = hashlib.sha256(content).hexdigest()
        offer = Offer(gateway="pi", serial=self.serial, sha256=digest, size_bytes=len(content))
        update = Update(self.key.sign(PURPOSE, offer), [self.key.public])
        return self.installer.install(update, iter(pieces or [content]), swap or self.swap)

    def kept(self):
        return {path.read_bytes() for path in (self.folder / "updates").glob("*.qtm")}


@pytest.fixture
def gateway(tmp_path, key, bundles, monkeypatch):
    for name in ("enable", "disable"):  # pytest has the one fault handler that a process can have
        monkeypatch.setattr(store.faulthandler, name, lambda *_: None)
    gateway = Gateway(tmp_path, key)
    assert gateway.install(bundles.first).state == "installed"
    return gateway


def test_a_bundle_that_is_unfit_leaves_the_last_one_now_and_at_the_next_start(gateway, bundles, monkeypatch):
    def refuse(_):
        raise InputError("needs features")

    assert "fails its self-test" in gateway.install(bundles.wrong).detail
    assert gateway.install(bundles.second, swap=refuse).detail == "needs features"
    with monkeypatch.context() as patch:
        patch.setattr(trial, "CPU_LIMIT_S", 0.5)
        assert "did not finish" in gateway.install(bundles.hanging).detail
    assert (gateway.running, gateway.start(), gateway.kept()) == ("first", "first", {bundles.first.read_bytes()})
    assert gateway.installer.store.record.serials == {gateway.key.public: 4}


def test_what_may_pass_does_not_use_up_the_serial(gateway, bundles, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    content, record = bundles.second.read_bytes(), gateway.installer.store.record
    for pieces in ([content[:-1]], [content, b"more"], [content[:-1] + b"x"]):
        with pytest.raises(QuickthornError, match="not the one that was signed"):
            gateway.install(bundles.second, pieces)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        gateway.install(bundles.second)
    assert (gateway.running, Store(gateway.folder).record) == ("first", record)
    assert gateway.kept() == {bundles.first.read_bytes()}


def test_each_start_checks_the_signature_and_the_bytes_again(gateway, bundles):
    gateway.install(bundles.second)
    assert gateway.start(trusted=[]) is None
    saved = gateway.installer.store.record
    newest = replace(saved.installed[0], signed_offer=saved.installed[0].signed_offer.replace(b'"pi"', b'"pj"'))
    gateway.installer.store.save(replace(saved, installed=(newest,)))
    assert gateway.start() is None
    gateway.installer.store.save(saved)
    assert gateway.start() == "second"
    gateway.installer.store.bundle_path(gateway.installer.running.sha256).write_bytes(bundles.crashing.read_bytes())
    assert gateway.start() == "first"
    assert "rolled back: the bundle is not the one that was signed" in gateway.installer.outcome.detail


@pytest.mark.parametrize(("text", "problem"), [('{"version": 2, "serials": 5}', "upgrade"), ('{"vers', "damaged")])
def test_a_record_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path, text, problem):
    (tmp_path / "updates").mkdir()
    (tmp_path / "updates/record.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        Store(tmp_path)
