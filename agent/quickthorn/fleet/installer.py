"""Takes a gateway from one bundle to the next, and back to the last good one at a start."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from quickthorn.errors import InputError, QuickthornError
from quickthorn.fleet.keys import PublicKey, read_envelope
from quickthorn.fleet.protocol import Report, State, offer_id, read_offer
from quickthorn.fleet.store import Installed, Store
from quickthorn.fleet.transfer import checked, pieces_of
from quickthorn.fleet.trial import descriptor_path, try_out
from quickthorn.model import Model, load_models
from quickthorn.model.library import sealed_file
from quickthorn.text import printable

log = logging.getLogger(__name__)

Swap = Callable[[Sequence[Model] | None], None]


class Update:
    """An offer that names a trusted key. Its signature is checked by `try_out`, without which nothing is loaded."""

    def __init__(self, payload: bytes, trusted: Collection[PublicKey]) -> None:
        envelope = read_envelope(payload)
        self.payload = payload
        self.key = envelope.trusted_key(trusted)
        self.offer = read_offer(bytes(envelope.body))


def report(payload: bytes, state: State, detail: object = "") -> Report:
    return Report(offer=offer_id(payload), state=state).saying(detail)


class Installer:
    """One thread at a time may use it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.running: Installed | None = None
        self.outcome = store.record.outcome

    def restore(self, trusted: Collection[PublicKey], swap: Swap) -> None:
        """Run the newest kept bundle that is still trusted and sound, or else the configured models."""
        for entry in self.store.record.installed:
            try:
                if self.store.has_crashed(entry.sha256):
                    raise InputError("the agent crashed while it ran this bundle")
                self._activate(Update(entry.signed_offer, trusted), swap)
            except (QuickthornError, OSError) as error:
                log.error("Not running the deployed bundle %s: %s", entry.sha256[:12], printable(str(error)))
                if self.outcome and self.outcome.offer == offer_id(entry.signed_offer):
                    self.outcome = report(entry.signed_offer, "refused", f"rolled back: {error}")
            else:
                return
        if self.running:
            swap(None)
            self.running = None
            self._watch_for_crashes(None)

    def install(self, update: Update, pieces: Iterator[bytes], swap: Swap) -> Report:
        """For an update whose signature has been checked, since it uses up the serial.

        A bundle that is unfit is refused for good. Any other error is raised, and the same offer may come again.
        """
        store, offer = self.store, update.offer
        before, entry = store.record, Installed(offer.sha256, update.payload)
        counted = replace(before, serials=before.serials | {update.key: offer.serial})
        fallback = tuple(kept for kept in (self.running, *before.installed) if kept and kept.sha256 != offer.sha256)[:1]
        try:
            with store.writing(store.bundle_path(offer.sha256)) as file:
                file.writelines(checked(pieces, offer))
            store.forgive(offer.sha256)
            # Saved first: a crash from here on must find both the bundle to blame and the one to return to.
            store.save(replace(counted, installed=(entry, *fallback), outcome=report(update.payload, "installed")))
            self._activate(update, swap)
        except InputError as error:
            store.save(replace(counted, outcome=report(update.payload, "refused", error)))
        except BaseException:
            if store.record is not before:
                store.save(before)
            raise
        finally:
            store.prune()
        self.outcome = store.record.outcome
        return self.outcome or report(update.payload, "installed")

    def _activate(self, update: Update, swap: Swap) -> None:
        """The bundle is hashed into a sealed memory file, so what is tried and loaded is what was signed."""
        offer, entry = update.offer, Installed(update.offer.sha256, update.payload)
        with self.store.bundle_path(offer.sha256).open("rb") as file:
            descriptor = sealed_file(checked(pieces_of(file), offer))
        try:
            try_out(update.payload, update.key, descriptor)
            self._watch_for_crashes(entry)
            swap(load_models(descriptor_path(descriptor)))
            self.running = entry
        finally:
            os.close(descriptor)
            if self.running is not entry:
                self._watch_for_crashes(self.running)

    def _watch_for_crashes(self, entry: Installed | None) -> None:
        with suppress(OSError):  # a read-only disk is no reason to give up a bundle that has passed its trial
            self.store.blame_crashes_on(entry.sha256 if entry else None)
