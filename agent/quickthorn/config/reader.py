"""Reads YAML into Sections, guided by their type annotations.

The annotation decides what a value is, not YAML's guess, which takes the MAC 10:20:30:40:50:59 for a number in
base 60 and the name `no` for false.
"""

import difflib
import math
import operator
import os
import unicodedata
from functools import reduce
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin

import msgspec
import yaml

from quickthorn.config.values import PARSERS, Section, parse_boolean
from quickthorn.errors import InputError

MAX_BYTES = 256 * 1024
QUOTED_CHARACTERS = 250
"""How much of each end is kept of a message that quotes a giant value."""

S = TypeVar("S", bound=Section)


def read_settings(path: Path, root: type[S], version: int, *, what: str = "config", max_bytes: int = MAX_BYTES) -> S:
    """Read a file, or raise InputError naming the line. Paths in it are taken from the file's own folder."""
    node = _compose(path, what, max_bytes)
    if node is None or _is_null(node):
        return root()
    if _count_values(node, {}) > (most := max_bytes // 2):
        raise InputError(f"{path}: a {what} may hold at most {most:,} values, with its aliases written out")
    reader = _Reader(path, root, what)
    reader.check_version(node, version)
    settings: S = reader.read(node, root, "")
    return settings


def _compose(path: Path, what: str, max_bytes: int) -> yaml.Node | None:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{path}: a {what} may hold at most {max_bytes // 1024:,} KiB")
        node: yaml.Node | None = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Not str(error): that quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _explain(str(error.problem))
        raise InputError(f"{path}, line {line}: {problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not text in UTF-8; save it as that") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a {what}") from None
    return node


def _count_values(node: yaml.Node, counts: dict[yaml.Node, float]) -> float:
    """Aliases let a small file stand for very many. Each node is visited once, and one inside itself is endless."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in counts:
        counts[node], total = math.inf, 1.0
        for inner in node.value if isinstance(node, yaml.SequenceNode) else (value for _, value in node.value):
            total += _count_values(inner, counts)
        counts[node] = total
    return counts[node]


def _explain(problem: str) -> str:
    if "'\\t'" in problem:
        return "YAML allows no tab here: use spaces"
    if problem.startswith("mapping values"):
        return "check the indentation, and that a plain space follows each key's colon, here and on the line before"
    return problem


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return reduce(operator.or_, (part for part in get_args(kind) if part is not NoneType))
    return kind


def _key_name(node: yaml.Node) -> str:
    return str(node.value).strip().lower().replace("-", "_").replace(" ", "_")


def _dotted_keys(section: Any, prefix: str = "") -> dict[str, str]:
    """Every key under a section, and where it belongs."""
    keys = {field.name: prefix + field.name for field in msgspec.structs.fields(section)}
    for field in msgspec.structs.fields(section):
        if _is_section(inner := _without_none(field.type)):
            keys = _dotted_keys(inner, f"{prefix}{field.name}.") | keys
    return keys


class _Reader:
    def __init__(self, path: Path, root: type[Section], what: str) -> None:
        self._path = path
        self._root = root
        self._what = what

    def check_version(self, node: yaml.Node, known: int) -> None:
        """Before all else, since a newer file is bound to have keys that look like mistakes."""
        for key, value in self._pairs(node, ""):
            if _key_name(key) == "version" and not _is_null(value) and self.read(value, int, "version") > known:
                self._fail(
                    value, "", f"this {self._what} is of version {value.value}; upgrade Quickthorn, which reads {known}"
                )

    def read(self, node: yaml.Node, declared: Any, where: str) -> Any:
        kind = _without_none(declared)
        if _is_section(kind):
            if kind is not declared and isinstance(node, yaml.ScalarNode):
                return self._switch(node, kind, where)
            return self._section(node, kind, where)
        if get_origin(kind) in (tuple, list):
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return get_origin(kind)(self.read(item, get_args(kind)[0], where) for item in items if not _is_null(item))
        if get_origin(kind) is dict:
            return self._table(node, kind, where)
        if not isinstance(node, yaml.ScalarNode):
            self._fail(node, where, "expected one value (put it in quotes if it starts with [ or {)")
        try:
            return self._scalar(node.value.strip(), kind)
        except InputError as error:
            self._fail(node, where, str(error))

    def _switch(self, node: yaml.ScalarNode, section: Any, where: str) -> Any:
        """An optional section may be switched on with its defaults, or off, in one line."""
        try:
            return section() if parse_boolean(node.value) else None
        except (InputError, TypeError):
            self._fail(node, where, f"expected settings under it, indented: {', '.join(section.__struct_fields__)}")

    def _section(self, node: yaml.Node, section: Any, where: str) -> Any:
        fields = {field.name: field for field in msgspec.structs.fields(section)}
        values, seen = {}, set()
        for key, value in self._pairs(node, where):
            name = _key_name(key)
            if ":" in name:  # in {url:mqtt://...} the value, with any password, is part of the key
                self._fail(key, where, f"a space must follow the colon after {name.partition(':')[0]}")
            if name not in fields:
                self._fail(key, where, f"unknown key {key.value!r}; {self._suggest(name, list(fields))}")
            if name in seen:
                self._fail(key, where, f"{name} is set twice")
            seen.add(name)
            if not _is_null(value):
                values[name] = self.read(value, fields[name].type, f"{where}.{name}".lstrip("."))
        if missing := [name for name, field in fields.items() if field.required and name not in values]:
            self._fail(node, where, f"{missing[0]} must be set")
        try:
            return section(**values)
        except InputError as error:
            self._fail(node, where, str(error))

    def _suggest(self, name: str, siblings: list[str]) -> str:
        everywhere = _dotted_keys(self._root)
        if name in everywhere:
            return f"did you mean {everywhere[name]!r}? Check the indentation"
        if near := difflib.get_close_matches(name, siblings, 1):
            return f"did you mean {near[0]!r}?"
        return f"the keys here are {', '.join(siblings)}"

    def _table(self, node: yaml.Node, kind: Any, where: str) -> dict[Any, Any]:
        key_kind, value_kind = get_args(kind)
        table = {}
        for key, value in self._pairs(node, where):
            name = self.read(key, key_kind, where)
            if name in table:
                self._fail(key, where, f"{name} is set twice")
            if _is_null(value):
                self._fail(key, where, f"{name} has no value")
            table[name] = self.read(value, value_kind, where)
        return table

    def _scalar(self, text: str, kind: Any) -> Any:
        if kind in PARSERS:
            return PARSERS[kind](text)
        if "\0" in text:
            raise InputError("a value may not hold a NUL character")
        if kind is Path:
            return self._path.parent / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)
        text = unicodedata.normalize("NFC", text)
        if get_origin(kind) is Literal:
            choices = {str(choice).lower(): choice for choice in get_args(kind)}
            if text.lower() not in choices:
                raise InputError(f"{text!r} is not one of {', '.join(choices)}")
            return choices[text.lower()]
        try:
            return msgspec.convert(text, kind, strict=False)
        except msgspec.ValidationError as error:
            wanted = str(error).replace("`int`", "a whole number").replace("`float`", "a number")
            raise InputError(f"{wanted.lower().partition(', got')[0]}, not {text!r}") from None

    def _pairs(self, node: yaml.Node, where: str) -> list[tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode) or not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            self._fail(node, where, "expected lines of the form 'key: value', with a space after the colon")
        return list(node.value)

    def _fail(self, node: yaml.Node, where: str, problem: str) -> NoReturn:
        if len(problem) > 2 * QUOTED_CHARACTERS:
            problem = f"{problem[:QUOTED_CHARACTERS]} ... {problem[-QUOTED_CHARACTERS:]}"
        place = f"{self._path}, line {node.start_mark.line + 1}"
        raise InputError(f"{place}: {where}: {problem}" if where else f"{place}: {problem}") from None
