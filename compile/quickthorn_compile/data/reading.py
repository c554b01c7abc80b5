"""What a user may say about how to read a table."""

import re
from typing import Annotated, Literal, Self, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from quickthorn.batch import Input
from quickthorn.errors import InputError

_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # not one inside brackets, as in hidden_layer_sizes=(8,8)


class Reading(Struct, frozen=True, kw_only=True):
    input: Input | None = None
    label: str | None = None
    benign: tuple[str, ...] = ()
    attacks: tuple[str, ...] = ()
    """Shell-style patterns. Rows of other attacks are left out."""
    features: tuple[str, ...] = ()
    """Exactly these columns."""
    keep: tuple[str, ...] = ()
    """Columns to use although they would be left out."""
    ignore: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    duplicates: Literal["together", "drop", "straddle"] = "together"
    attack_share: Annotated[float, Meta(gt=0, lt=1)] | None = None
    """Rows are left out at random until attacks are this share."""
    bodies: bool = True
    """Whether the bodies in a table of web requests give features."""
    proxies: tuple[str, ...] = ()
    """Networks whose forwarded addresses are believed in an access log."""

    @property
    def scores_records_once(self) -> bool:
        return False

    @classmethod
    def parse(cls, values: dict[str, object]) -> Self:
        """Take the values that are settings. None means the default, and a list may be written `a,b`."""
        types = {field.name: field.type for field in msgspec.structs.fields(cls)}
        given = {}
        for name in types:
            if (value := values.get(name)) is not None:
                given[name] = _as_list(value) if get_origin(types[name]) is tuple else value
                _check(name, given[name], types[name])
        return msgspec.convert(given, cls, strict=False)


def _as_list(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [part.strip() for item in items for part in _COMMA.split(str(item)) if part.strip()]


def _check(name: str, value: object, kind: object) -> None:
    try:
        msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        literals = [part for part in (kind, *get_args(kind)) if get_origin(part) is Literal]
        choices = f" (the choices are {', '.join(get_args(literals[0]))})" if literals else ""
        raise InputError(f"{name}: {value!r} will not do. {error}{choices}") from None
