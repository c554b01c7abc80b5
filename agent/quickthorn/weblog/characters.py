# cython: boundscheck=True, initializedcheck=False
"""What a path, a query or a form is made of, once its percent-encoding is undone."""

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import FloatMatrix, TextArray, mix
from numpy.typing import NDArray

from quickthorn.weblog import names

MAX_BYTES = cython.declare(cython.int, 16_384)
"""Of each text. Servers refuse request lines of half this length."""
PLACES = cython.declare(cython.int, names.PLACES)
DIGEST_MASK = cython.declare(cython.ulonglong, 2**24 - 1)  # what a float32 holds exactly
NOT_HEX = cython.declare(cython.int, 16)

# Columns. The kinds of character come in an order: those of words up to SPACES, and symbols after it.
LENGTH = cython.declare(cython.int, names.FIELDS.index("length"))
UPPER = cython.declare(cython.int, names.FIELDS.index("upper"))
DIGITS = cython.declare(cython.int, names.FIELDS.index("digits"))
NON_ASCII = cython.declare(cython.int, names.FIELDS.index("non_ascii"))
SPACES = cython.declare(cython.int, names.FIELDS.index("spaces"))
SLASHES = cython.declare(cython.int, names.FIELDS.index("slashes"))
QUOTES = cython.declare(cython.int, names.FIELDS.index("quotes"))
CONTROLS = cython.declare(cython.int, names.FIELDS.index("controls"))
FIELD_COUNT = cython.declare(cython.int, names.FIELDS.index("fields"))
EMPTY_VALUES = cython.declare(cython.int, names.FIELDS.index("empty_values"))
LONGEST_VALUE = cython.declare(cython.int, names.FIELDS.index("longest_value"))
NAMES = cython.declare(cython.int, names.FIELDS.index("names"))
SHAPES = cython.declare(cython.int, names.FIELDS.index("shapes"))
FIRST_VALUE = cython.declare(cython.int, names.FIELDS.index("value_1_length"))


def _table(groups: dict[int, bytes], other: int) -> NDArray[np.uint8]:
    table = np.full(256, other, np.uint8)
    for value, letters in groups.items():
        table[list(letters)] = value
    return table


_KINDS = _table({names.FIELDS.index(kind): letters for kind, letters in names.CHARACTERS.items()}, 0)
_HEX = _table({value: b"%x%X" % (value, value) for value in range(16)}, NOT_HEX)


@cython.final
@cython.cclass
class Text:
    """One decoded text at a time."""

    letters: TextArray
    length: cython.int
    kinds: TextArray
    hex: TextArray

    def __init__(self) -> None:
        self.letters = np.empty(MAX_BYTES, np.uint8)
        self.kinds = _KINDS
        self.hex = _HEX

    @cython.cfunc
    def load(self, text: str, plus: cython.uchar) -> cython.int:
        """`plus` is what a plus sign stands for."""
        raw: bytes = text.encode("utf-8", "replace")
        letter: cython.uchar
        end: cython.int = 0
        decoded: cython.int = 0  # what lies before this is not decoded a second time
        for letter in raw:
            self.letters[end] = plus if letter == ord("+") else letter
            end += 1
            if end - decoded >= 3 and self.letters[end - 3] == ord("%"):
                high: cython.int = self.hex[self.letters[end - 2]]
                if high != NOT_HEX and self.hex[letter] != NOT_HEX:
                    self.letters[end - 3] = high << 4 | self.hex[letter]
                    end -= 2
                    decoded = end
            if end == MAX_BYTES:
                break
        self.length = end
        return 0

    @cython.cfunc
    def count(self, rows: FloatMatrix, row: cython.Py_ssize_t) -> cython.int:
        """Add to the row's make-up. The result has a bit for each kind of character that there is."""
        at: cython.int
        present: cython.int = 0
        for at in range(self.length):
            kind: cython.int = self.kinds[self.letters[at]]
            rows[row, kind] += 1
            present |= 1 << kind
        rows[row, LENGTH] += self.length
        return present

    @cython.cfunc
    def between(self, first_kind: cython.int, last_kind: cython.int) -> cython.int:
        at: cython.int
        count: cython.int = 0
        for at in range(self.length):
            count += first_kind <= self.kinds[self.letters[at]] <= last_kind
        return count

    @cython.cfunc
    def digest(self, state: cython.ulonglong) -> cython.ulonglong:
        at: cython.int
        for at in range(self.length):
            state = mix(state, self.letters[at])
        return mix(state, 256)  # type: ignore[no-any-return]

    @cython.cfunc
    def route(self) -> cython.ulonglong:
        """A hash of the path in which all numbers and hexadecimal ids are alike: /photo/17 is /photo/9f3c."""
        at: cython.int
        state: cython.ulonglong = 1
        before_word: cython.ulonglong = state
        is_hex: cython.bint = True
        has_digit: cython.bint = False
        word_length: cython.int = 0
        for at in range(self.length + 1):
            letter: cython.uchar = self.letters[at] if at < self.length else 0
            if self.kinds[letter] <= NON_ASCII:
                is_hex &= self.hex[letter] != NOT_HEX
                has_digit |= self.kinds[letter] == DIGITS
                word_length += 1
                state = mix(state, letter)
            else:
                is_id: cython.bint = is_hex and (has_digit or word_length >= 4)
                state = before_word = mix(mix(before_word, 256) if is_id else state, letter)
                is_hex, has_digit, word_length = True, False, 0
        return state

    @cython.cfunc
    def breaks_out(self) -> cython.bint:
        """Whether it has the syntax that ends a file name, a string or a page's text, and starts something else."""
        at: cython.int
        previous: cython.uchar = 0
        quotes: cython.int = 0
        code_after_quote: cython.bint = False
        for at in range(self.length):
            letter: cython.uchar = self.letters[at]
            kind: cython.int = self.kinds[letter]
            if kind > SPACES or previous == ord("<"):
                if (
                    (kind == CONTROLS and letter not in b"\t\n\r")
                    or (kind == SLASHES and at >= 2 and previous == ord(".") and self.letters[at - 2] == ord("."))
                    or (previous == ord("<") and (kind <= UPPER or letter in b"/!?"))
                    or (previous == ord("$") and letter in b"({")
                    or letter == ord("`")
                ):
                    return True
                quotes += kind == QUOTES
                if quotes & 1:
                    code_after_quote |= letter == ord(";") or previous == letter == ord("-")
                    code_after_quote |= letter == ord(")") and self.kinds[previous] == QUOTES
            previous = letter
        return code_after_quote


def outlines(targets: list[str]) -> NDArray[np.float32]:
    """For each target, the digest of its route, and whether it looks like an injection."""
    result = np.empty((len(targets), 2), np.float32)
    rows: FloatMatrix = result
    text: Text = Text()
    row: cython.Py_ssize_t
    for row in range(len(targets)):
        path, _, query = targets[row].partition("?")
        text.load(path, ord("+"))
        rows[row, 0] = text.route() & DIGEST_MASK
        rows[row, 1] = text.breaks_out()
        if query and not rows[row, 1]:
            text.load(query, ord(" "))
            rows[row, 1] = text.breaks_out()
    return result


def injected_part(target: str) -> str:
    """The path, and the first field of the query that looks like an injection, or else all of them.

    A dashboard repeats one odd query with a new time in it, where an attacker tries many.
    """
    path, _, query = target.partition("?")
    if "&" in query:
        text: Text = Text()
        for field in query.split("&"):
            text.load(field, ord(" "))
            if text.breaks_out():
                return f"{path}?{field}"
    return target


def path_makeup(paths: list[str]) -> NDArray[np.float32]:
    """The columns of names.MAKEUP."""
    result = np.zeros((len(paths), len(names.MAKEUP)), np.float32)
    rows: FloatMatrix = result
    text: Text = Text()
    row: cython.Py_ssize_t
    for row in range(len(paths)):
        text.load(paths[row], ord("+"))
        text.count(rows, row)
    return result


def field_makeup(queries: list[str]) -> NDArray[np.float32]:
    """The columns of names.FIELDS, for texts of the form `name=value&name=value`."""
    result = np.zeros((len(queries), len(names.FIELDS)), np.float32)
    rows: FloatMatrix = result
    text: Text = Text()
    row: cython.Py_ssize_t
    for row in range(len(queries)):
        if queries[row]:
            _describe_fields(queries[row].split("&"), text, rows, row)
    return result


@cython.cfunc
def _describe_fields(fields: list[str], text: Text, rows: FloatMatrix, row: cython.Py_ssize_t) -> cython.int:
    """A field's shape is its name, and whether its value has letters, digits, both or neither."""
    all_names: cython.ulonglong = 1
    shapes: cython.ulonglong = 1
    place: cython.int
    for place in range(len(fields)):
        name, equals, value = fields[place].partition("=")
        text.load(name if equals else "", ord(" "))
        all_names, shapes = text.digest(all_names), text.digest(shapes)
        text.load(value if equals else name, ord(" "))
        present: cython.int = text.count(rows, row)
        shapes = mix(shapes, (present & 1 << DIGITS) | (present & (1 << DIGITS) - 1 != 0))
        rows[row, EMPTY_VALUES] += text.length == 0
        rows[row, LONGEST_VALUE] = max(rows[row, LONGEST_VALUE], text.length)
        if place < PLACES:
            column: cython.int = FIRST_VALUE + 3 * place
            rows[row, column] = text.length
            rows[row, column + 1] = text.between(DIGITS, DIGITS)
            rows[row, column + 2] = text.between(SPACES + 1, CONTROLS)
    rows[row, FIELD_COUNT] = len(fields)
    rows[row, NAMES] = all_names & DIGEST_MASK
    rows[row, SHAPES] = shapes & DIGEST_MASK
    return 0
