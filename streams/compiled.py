"""Compiles, with Numba, the few loops that no array operation can replace.

The machine code is kept beside the bytecode, or else in the user's cache folder. Numba renews it only when
the function's own file changes, so its constants belong in that file, and an edit of a compiled function
that another file calls needs `__pycache__` deleted.
Each new type, order in memory or write protection of an array costs another compilation.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Sums may be reordered, so that they use vector instructions. NaN and infinity behave as in NumPy.
_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


class compiled(Generic[_Arguments, _Result]):
    """A decorator like `numba.njit`. Numba takes half a second to load, so that waits for the first call."""

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        self._function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        result: _Result = self._dispatcher(*arguments, **keywords)
        return result

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(self._function, cache=True, **_OPTIONS)
        except RuntimeError:  # No folder can be written to, so each process compiles for itself.
            return numba.njit(self._function, **_OPTIONS)

    @cached_property
    def _numba_type_(self) -> Any:
        """Numba reads this where one compiled function calls another, which needs no entry from Python."""
        import numba

        self._inner = numba.njit(self._function, no_cpython_wrapper=True, **_OPTIONS)
        return numba.typeof(self._inner)  # which holds only a weak reference to it
