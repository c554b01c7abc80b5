"""Writes a config and a systemd unit that fit this installation."""

import json
import re
import shlex
import socket
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from quickthorn.config.mqtt import MqttConfig
from quickthorn.errors import InputError

CONFIG_NAME, UNIT_NAME = "quickthorn.yaml", "quickthorn.service"
HIDDEN_FROM_SERVICE = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")


def write_service_files(folder: Path, interfaces: Sequence[str], mqtt_url: str | None, force: bool) -> list[str]:
    """Returns what to tell the user."""
    config, unit = (folder.absolute() / name for name in (CONFIG_NAME, UNIT_NAME))
    texts = {config: _config_text(interfaces, mqtt_url), unit: _unit_text(config)}
    for path in texts:
        if path.exists() and not force:
            raise InputError(f"{path} exists: give --force to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return [f"Wrote {config} and {unit}.", *_advice(config, unit, interfaces, bool(mqtt_url))]


def _shipped(name: str) -> str:
    return files("quickthorn.configs").joinpath(name).read_text(encoding="utf-8")


def _replace_line(text: str, start: str, line: str) -> str:
    return re.sub(f"(?m)^{start}.*", lambda _: line, text, count=1)


def _config_text(interfaces: Sequence[str], mqtt_url: str | None) -> str:
    text = _shipped(CONFIG_NAME)
    if interfaces:
        text = _replace_line(text, "# interfaces:", f"interfaces: {json.dumps(list(interfaces))}")
    if mqtt_url is not None:
        if re.search("://.*:.*@", mqtt_url):
            raise InputError("anyone may read the config, so leave the password out of the URL: see mqtt.password_file")
        MqttConfig(url=mqtt_url)
        text = _replace_line(text, "  # url:", f"  url: {json.dumps(mqtt_url)}")
    return text


def _unit_text(config: Path) -> str:
    # Without -P, Python would look for modules in the working folder first.
    words = (sys.executable, "-P", "-m", "quickthorn", "run", "-c", str(config))
    return _replace_line(_shipped(UNIT_NAME), "ExecStart=", "ExecStart=" + " ".join(map(_unit_word, words)))


def _unit_word(word: str) -> str:
    """Quoted as systemd.syntax(7) has it, with % and $ doubled so that nothing is expanded."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$")


def _advice(config: Path, unit: Path, interfaces: Sequence[str], has_broker: bool) -> list[str]:
    missing = [key for key, given in (("interfaces", interfaces), ("mqtt.url", has_broker)) if not given]
    lines = [f"Set {' and '.join(missing)} in the config. Then:" if missing else "Next:"]
    lines += [f"  quickthorn test-alert -c {shlex.quote(str(config))}"]
    lines += [f"  sudo systemctl enable --now {shlex.quote(str(unit))}"]
    present = [name for _, name in socket.if_nameindex()]
    for name in interfaces:
        if name not in (*present, "any"):
            lines += [f"The service will wait for {name!r}: the interfaces here are now {', '.join(present)}."]
    for what, path, better in (
        ("the config", config, "run `quickthorn init /etc/quickthorn`"),
        ("Python", Path(sys.executable), "install Quickthorn in /opt"),
    ):
        if any(place.is_relative_to(hidden) for place in (path, path.resolve()) for hidden in HIDDEN_FROM_SERVICE):
            lines += [f"The service cannot see home or temporary folders, and {what} is in one: {better}."]
    return lines
