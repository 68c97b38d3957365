"""The settings of the numba compiler, and the few primitives that the compiled search needs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from loe_serve.train.compiling import cached_njit

Function = TypeVar("Function", bound=Callable[..., Any])
Bits = NDArray[np.uint64]
"""A set of rows, with one bit for each."""
Ints = NDArray[np.int64]
RandomState = NDArray[np.uint64]
"""An array of one number, which is the whole state of the random generator."""

_OPTIONS = {
    # Searches run in parallel threads.
    "nogil": True,
    # Division by zero gives infinity or NaN, and does not raise.
    "error_model": "numpy",
    # This private option turns off numba's reference counting, which makes atomic writes for every
    # array that a call passes. With the counting on, a default fit of the hmeq data took 16 seconds
    # of CPU time, against 6 to 8 with it off. The price is that compiled code cannot allocate.
    "_nrt": False,
    # By default numba builds two wrappers for each function, so that C and Python can call it.
    # Leaving out the unused ones, here and below, cuts the first fit from 83 to 66 seconds of CPU.
    "no_cfunc_wrapper": True,
}


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk together with all that it calls.

    numba notices a change only in this function's own file. After editing a file that it calls,
    delete this folder's __pycache__.
    """
    return cached_njit(**_OPTIONS)(function)


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code may call. A call from Python would crash."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `compiled`, but copy the function into its callers, which saves passing its arrays."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def _popcount(_typing_context: Any, _word: Any) -> Any:
    """Define `popcount` for numba, as its signature and the LLVM instruction that computes it."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


popcount: Callable[[np.uint64], int] = intrinsic(_popcount)
"""The number of bits that are set in a word."""


@inlined
def lowest_bit(word: np.uint64) -> int:
    """The index of the lowest bit that is set in a word."""
    return popcount(~word & (word - np.uint64(1)))


@inlined
def uniform(rng: RandomState) -> float:
    """A random number in [0, 1), from the SplitMix64 generator."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inlined
def random_below(rng: RandomState, limit: int) -> int:
    """A random integer from 0 to `limit - 1`, or 0 if `limit` is 0."""
    return int(uniform(rng) * limit)
