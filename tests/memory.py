import tracemalloc


def with_peak_bytes(work):
    """What `work` returns, and the most memory that Python held for it at once."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
