"""Reports the progress of long work, without passing a callback through the estimators."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda *_: None)


@contextmanager
def reporting(listener: Listener) -> Iterator[None]:
    """Call `listener(stage, done, total)` whenever work inside the `with` block advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Iterable[T], stage: str, total: int) -> Iterator[T]:
    """Yield the items, and tell the current listener each time that one is done."""
    report = _listener.get()
    report(stage, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report(stage, done, total)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Report the block as a single step, and hide the stages inside it."""
    for _ in track([name], name, 1):
        with reporting(lambda *_: None):
            yield
