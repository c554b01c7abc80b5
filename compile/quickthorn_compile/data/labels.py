"""Finds a table's label column and its benign class, or says what to ask the user."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from quickthorn.errors import InputError
from quickthorn.model.manifest import BENIGN
from quickthorn_compile.data.cells import MISSING, as_text, is_text, parse_number
from quickthorn_compile.data.names import find_column, listed, snake_case

UNLABELLED = -1
MAX_CLASSES = 200

_LABEL_NAME = re.compile(
    r"((detailed|binary|multi|multiclass|sub|attempted|is|true|traffic)_?)?"
    r"(label|class|classification|target|category|cat|attack|anomaly|anomalous|malicious|outcome|y)s?"
    r"(_?(type|subtype|cat|category|name|label|binary|multi|multiclass|class|family|id|code|description|encoded|\d+))?"
)
_LABEL_WORDS = {"label", "attack", "class", "category", "threat", "malware", "malicious", "benign", "anomaly"}
BENIGN_WORD = re.compile(r"(benign|normal|legitimate|legit)(_?traffic)?")
_BENIGN_PART = re.compile(r"benign|(?<![a-z])normal(?![a-z])")
UNLABELLED_WORDS = {"background", "unknown", "unlabeled", "unlabelled"}
_NO_CLASS = set(map(str.casefold, MISSING))
_YES_NO = {"0": False, "1": True, "no": False, "yes": True}


class Labels(NamedTuple):
    column: str
    codes: NDArray[np.int32]
    """For each row, its index into `classes`, or UNLABELLED."""
    classes: tuple[str, ...]
    """Benign first, then the attacks by name."""


def label_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that look like labels: by name, or by having "benign" or "normal" among a few values."""
    return [
        name
        for name, column in frame.items()
        if _LABEL_NAME.fullmatch(snake_case(name)) or (is_text(column) and _benign_words(column))
    ]


def restates_label(column: pd.Series, labels: Labels) -> bool:
    """Whether a column such as `attack_tool` or `is_ddos` is named for the label, and its values go with it too."""
    name = snake_case(str(column.name))
    named = _LABEL_WORDS & set(name.split("_")) or name in (f"is_{snake_case(each)}" for each in labels.classes)
    if not named or not 1 < column.nunique(dropna=False) <= MAX_CLASSES:
        return False
    pairs = pd.DataFrame({"value": column, "code": labels.codes}).query("code >= 0").drop_duplicates()
    sides = pairs.assign(code=pairs["code"] > 0).drop_duplicates()
    return bool(pairs["code"].is_unique or sides["value"].is_unique)


def _values(column: pd.Series) -> list[str]:
    """The distinct values of a column, or none where there are too many for it to be a label."""
    values = column.dropna().drop_duplicates()
    return as_text(values).tolist() if len(values) <= MAX_CLASSES else []


def _benign_words(column: pd.Series) -> list[str]:
    return [value for value in _values(column) if BENIGN_WORD.fullmatch(snake_case(folded_label(value)))]


def _plainly_benign(column: pd.Series) -> NDArray[np.bool_] | None:
    """Which rows are benign, where the column leaves no doubt."""
    benign = _benign_words(column)
    values = _values(column)
    if not benign and values and all(value.casefold() in _YES_NO for value in values):
        inverted = bool(_BENIGN_PART.search(snake_case(str(column.name))))  # as in a column called is_benign
        benign = [value for value in values if _YES_NO[value.casefold()] == inverted]
    return np.asarray(as_text(column).isin(benign)) if benign else None


def _choose_column(frame: pd.DataFrame) -> str:
    candidates = label_columns(frame)
    by_name = [name for name in candidates if _LABEL_NAME.fullmatch(snake_case(name))] or candidates
    if len(by_name) == 1:
        return by_name[0]
    plain = {name: rows for name in by_name if (rows := _plainly_benign(frame[name])) is not None}
    if plain and all(np.array_equal(rows, next(iter(plain.values()))) for rows in plain.values()):
        return max(plain, key=lambda name: (frame[name].nunique(), is_text(frame[name])))
    if not plain and len(exact := [name for name in by_name if snake_case(name) == "label"]) == 1:
        return exact[0]
    if by_name:
        raise InputError(f"the label could be any of {listed(by_name)}: choose one with --label")
    last_first = reversed(frame.columns)
    raise InputError(f"no column looks like a label: name it with --label (the last ones are {listed(last_first, 5)})")


def folded_label(value: str) -> str:
    value = unicodedata.normalize("NFKC", value)
    number = parse_number(value.strip())
    return " ".join(value.casefold().split()) if number is None else f"{number:.15g}"


def _classes_held(column: pd.Series) -> set[str]:
    """A column that names only the attacks has `None`, `-` or nothing in its other rows, and all are read as empty."""
    return set(map(folded_label, _values(column))) | (_NO_CLASS if column.hasnans else set())


def _benign_rows(frame: pd.DataFrame, name: str, benign: Sequence[str]) -> NDArray[np.bool_] | None:
    values = _values(frame[name])
    if benign:
        held = _classes_held(frame[name])
        if absent := [value for value in benign if folded_label(value) not in held]:
            raise InputError(f"column {name!r} has no class {absent[0]!r}: it holds {listed(values)}")
        wanted = set(map(folded_label, benign))
        named = as_text(frame[name]).isin([value for value in values if folded_label(value) in wanted])
        return np.asarray(named | frame[name].isna() if wanted & _NO_CLASS else named)
    # A detailed label, such as IoT-23's, leaves it to the coarse one beside it to say what is benign.
    found = (_plainly_benign(frame[column]) for column in [name, *label_columns(frame)])
    return next((rows for rows in found if rows is not None), None)


def read_labels(
    frame: pd.DataFrame,
    column: str | None = None,
    benign: Sequence[str] = (),
    *,
    known_benign: Sequence[str] = (),
    known_attacks: Sequence[str] = (),
) -> Labels:
    """Each row's class. Spellings that differ only in letter case or spacing are one class.

    The known classes are those of a model's training table, which this one need not have.
    """
    name = _choose_column(frame) if column is None else find_column(column, frame.columns)
    if not (values := _values(frame[name])):
        count = frame[name].nunique()
        raise InputError(
            f"column {name!r} " + (f"is no label: it has {count:,} different values" if count else "is empty")
        )
    present = set(map(folded_label, values))
    benign = benign or [value for value in known_benign if folded_label(value) in _classes_held(frame[name])]
    is_benign = _benign_rows(frame, name, benign)
    if is_benign is None and present <= set(map(folded_label, known_attacks)):
        is_benign = np.zeros(len(frame), np.bool_)
    if is_benign is None and frame[name].hasnans:
        raise InputError(
            f"which classes of {name!r} are benign? Name them with --benign: it holds {listed(values)}, "
            "and empty cells, which are `--benign none`"
        )
    if is_benign is None and len(values) == 1:
        raise InputError(f"{name!r} holds only {values[0]!r}: add a table of benign rows, or name it with --benign")
    if is_benign is None:
        raise InputError(f"which classes of {name!r} are benign? Name them with --benign: it holds {listed(values)}")
    text = as_text(frame[name])
    spellings: dict[str, str] = {}
    for value in text[~is_benign].value_counts().index:
        if value.casefold() not in UNLABELLED_WORDS:
            spellings.setdefault(folded_label(value), value)
    if not benign and (unclear := [value for key, value in spellings.items() if _BENIGN_PART.search(key)]):
        raise InputError(f"is the class {unclear[0]!r} benign too? Name all that are with --benign")
    if BENIGN in spellings:
        raise InputError(f"the class {spellings[BENIGN]!r} cannot be an attack: add it to --benign")
    order = {folded: code for code, folded in enumerate(sorted(spellings), 1)}
    codes = text.map({value: order.get(folded_label(value), UNLABELLED) for value in values}).astype("float64")
    attacks = [spellings[folded] for folded in order]
    if len(attacks) == 1 and attacks[0].casefold() in _YES_NO:
        attacks = ["attack"]
    return Labels(name, np.where(is_benign, 0, codes.fillna(UNLABELLED)).astype(np.int32), (BENIGN, *attacks))
