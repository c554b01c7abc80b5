"""The browser, system and kind of device that a User-Agent claims. A client can claim anything."""

import re
from functools import lru_cache

# In each table the first match counts: every browser also names those that it descends from.
_BROWSERS = {
    "bot": r"bot\b|crawl|spider|slurp|feed",
    "edge": r"edg(e|a|ios)?/",
    "opera": r"opr/|opera",
    "samsung": r"samsungbrowser",
    "firefox": r"firefox/|fxios/",
    "chrome": r"chrome/|crios/",
    "safari": r"safari/",
    "explorer": r"msie |trident/",
    "tool": r"curl|wget|python|java|okhttp|go-http|libwww|node|dart",
}
_SYSTEMS = {
    "android": r"android",
    "ios": r"iphone|ipad|ipod",
    "windows": r"windows",
    "chromeos": r"\bcros\b",
    "macos": r"macintosh|darwin",
    "linux": r"linux|x11",
}
_DEVICES = {
    "bot": _BROWSERS["bot"],
    "tablet": r"ipad|tablet",
    "phone": r"mobi|iphone",
    "pc": r"windows|macintosh|x11|linux",
}
SOFTWARE_WORDS = tuple((*table, "other", "none") for table in (_BROWSERS, _SYSTEMS, _DEVICES))
"""All that each part of `software_of` can be."""
_READ_CHARACTERS = 300


def software_of(agent: str) -> tuple[str, ...]:
    return _classify(agent[:_READ_CHARACTERS])


@lru_cache(maxsize=1024)
def _classify(agent: str) -> tuple[str, ...]:
    text, unknown = agent.lower(), "other" if agent else "none"
    tables = (_BROWSERS, _SYSTEMS, _DEVICES)
    return tuple(next((name for name, words in table.items() if re.search(words, text)), unknown) for table in tables)
