"""Collects the library's warnings as text, so that a page can show them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_collectors: dict[int, list[list[str]]] = {}
"""For each thread that is collecting, its lists from the outermost block to the innermost."""
_overrides: list["warnings.catch_warnings[None]"] = []


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Yield a list that receives each distinct warning which this thread raises in the block.

    Python's warning settings belong to the whole process. So the first block to start changes them
    and the last to end restores them, which lets threads collect at the same time.
    """
    thread, texts = threading.get_ident(), list[str]()
    with _lock:
        if not _collectors:
            _start_collecting()
        _collectors.setdefault(thread, []).append(texts)
    try:
        yield texts
    finally:
        with _lock:
            _collectors[thread].pop()
            if not _collectors[thread]:
                del _collectors[thread]
            if not _collectors:
                _overrides.pop().__exit__(None, None, None)


def _start_collecting() -> None:
    _overrides.append(warnings.catch_warnings())
    _overrides[-1].__enter__()
    warnings.simplefilter("always", UserWarning)
    show_as_before = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        lists = _collectors.get(threading.get_ident())
        if not lists or not issubclass(category, UserWarning):
            show_as_before(message, category, *place)
        elif str(message) not in lists[-1]:
            lists[-1].append(str(message))

    warnings.showwarning = show  # type: ignore[assignment]
