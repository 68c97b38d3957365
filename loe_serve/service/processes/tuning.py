"""Sets up the garbage collector, the allocator and the scheduler for a process that only serves."""

import ctypes
import gc
import os
import platform
import sys
from contextlib import suppress

# The numbers of mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Lower the CPU cost of a call. Call it after the imports, and before any thread starts."""
    # Imported modules are never freed, so the collector can skip them. Reference counting frees
    # most of a call's objects, so the collector can also run less often.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # glibc would keep the memory of large requests after they are freed, and apart for each thread.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 8 * 1024 * 1024)
    # Linux lets a waking thread preempt the running one, although it must then wait for that
    # thread's GIL. The batch policy prevents this without lowering the process's priority.
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
