"""Compiles functions with numba, and keeps the result on disk where that is possible."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_njit(**options: Any) -> Callable[[Function], Function]:
    """Like `njit(cache=True)`, but compile without a cache if no folder for one is writable."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, **options)(function))
        except RuntimeError:  # numba has no narrower error for finding no such folder.
            warnings.warn(
                "no folder is writable for compiled code, so every run of training compiles it "
                "again; set NUMBA_CACHE_DIR to a writable folder to save that time",
                stacklevel=1,
            )
            return cast(Function, njit(**options)(function))

    return decorate
