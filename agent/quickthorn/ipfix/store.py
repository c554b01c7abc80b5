"""Keeps templates across restarts. Open vSwitch repeats them only every ten minutes, and some routers less often."""

import logging
from pathlib import Path

import msgspec

from quickthorn.errors import InputError
from quickthorn.ipfix.decoder import Decoder, Domain

log = logging.getLogger(__name__)

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    templates: list[tuple[Domain, int, list[tuple[int, int]], bool]]


class TemplateStore:
    def __init__(self, folder: Path, decoder: Decoder) -> None:
        self._path, self._decoder = folder / "ipfix-templates.json", decoder
        try:
            self._load(self._path.read_bytes())
        except InputError:
            raise
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RecursionError) as error:
            log.warning("Passing over %s: %s", self._path, error)
        self._saved_changes = decoder.template_changes

    def save(self) -> None:
        """It writes only after a template has changed."""
        if self._saved_changes == self._decoder.template_changes:
            return
        self._saved_changes = self._decoder.template_changes
        templates = [(*key, list(each.fields), each.is_options) for key, each in self._decoder.templates.items()]
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(_Stored(VERSION, templates)))
        draft.replace(self._path)

    def _load(self, content: bytes) -> None:
        if msgspec.json.decode(content, type=_Versioned).version > VERSION:
            raise InputError(f"{self._path} is from a newer Quickthorn: upgrade, or delete the file")
        for template in msgspec.json.decode(content, type=_Stored).templates:
            self._decoder.learn(*template)
