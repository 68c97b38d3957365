"""Sets up the garbage collector and the scheduler for a process that only serves."""

import gc
import os
import sys
from contextlib import suppress


def tune_process() -> None:
    """Lower the CPU cost of a call. Call it after the imports, and before any thread starts."""
    # Imported modules are never freed, so the collector can skip them. Reference counting frees
    # most of a call's objects, so the collector can also run less often.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # Linux lets a waking thread preempt the running one, although it must then wait for that
    # thread's GIL. The batch policy prevents this without lowering the process's priority.
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
