# The constants that functions return. Every other name in records.pxd is a C type, or is used like one.

from typing import Any

NONE: int
FRESH: int
CLOSED: int
OPEN_TCP: int
OPEN_OTHER: int

def __getattr__(name: str) -> Any: ...
