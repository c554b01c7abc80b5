# What mypy needs to know of Cython's pure Python mode: C numbers are Python numbers, and pointers are untyped.

import builtins
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar, overload

_T = TypeVar("_T")

bint: TypeAlias = bool
char: TypeAlias = builtins.int
uchar: TypeAlias = builtins.int
short: TypeAlias = builtins.int
ushort: TypeAlias = builtins.int
int: TypeAlias = builtins.int
uint: TypeAlias = builtins.int
longlong: TypeAlias = builtins.int
ulonglong: TypeAlias = builtins.int
size_t: TypeAlias = builtins.int
Py_ssize_t: TypeAlias = builtins.int
float: TypeAlias = builtins.float
double: TypeAlias = builtins.float
p_float: TypeAlias = Any
p_double: TypeAlias = Any
p_void: TypeAlias = Any
Py_buffer: TypeAlias = Any

nogil: AbstractContextManager[None]

def cclass(cls: _T) -> _T: ...
def cfunc(function: _T) -> _T: ...
def ccall(function: _T) -> _T: ...
def inline(function: _T) -> _T: ...
def final(definition: _T) -> _T: ...
def exceptval(value: object = ..., *, check: bool = ...) -> Callable[[_T], _T]: ...
def address(value: object) -> Any: ...
def sizeof(of: object) -> builtins.int: ...
@overload
def cast(to: type[_T], value: object) -> _T: ...
@overload
def cast(to: Any, value: object) -> Any: ...
@overload
def declare(of: type[_T], value: object = ..., *, visibility: str = ...) -> _T: ...
@overload
def declare(of: Any, value: object = ..., *, visibility: str = ...) -> Any: ...
