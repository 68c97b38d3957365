"""The compiler's settings, and the few primitives that the compiled search needs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Bits = NDArray[np.uint64]
Ints = NDArray[np.int64]


# The search allocates nothing, so it need not count references (_nrt): that is an atomic write for
# each array of each call, which threads would fight over.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def entry_point(function: Function) -> Function:
    """Compiles a function that Python calls, and caches it on disk with all that it calls.

    numba's cache watches only this function's own file: after editing another, delete __pycache__.
    """
    return cast(Function, njit(cache=True, **_OPTIONS)(function))


def compiled(function: Function) -> Function:
    """Compiles a function that only compiled code may call. Its wrapper would be slow to build."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """`compiled`, for a small function whose arguments cost more to pass than its body to run."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


popcount: Callable[[np.uint64], int] = intrinsic(_popcount)


@inlined
def lowest_bit(word: np.uint64) -> int:
    return popcount(~word & (word - np.uint64(1)))


@inlined
def uniform(seed: Bits) -> float:
    """The next number in [0, 1) by SplitMix64, whose whole state is `seed[0]`."""
    seed[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (seed[0] ^ (seed[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inlined
def below(seed: Bits, limit: int) -> int:
    return int(uniform(seed) * limit)
