"""Measures the memory that a piece of work needs."""

import tracemalloc


def with_peak_bytes(work):
    """Call `work`, and return its result and the peak of the bytes that Python allocated for it."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
