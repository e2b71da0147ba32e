"""A worker's own process: its threads, its memory, and its end when it hangs."""

import ctypes
import faulthandler
import os
import platform
import sys
import time

import cv2
from threadpoolctl import threadpool_limits

_GLIBC = platform.libc_ver()[0] == "glibc"


class Watchdog:
    """Ends the process when it stalls, which turns a hang into a crash that the ledger counts."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next_reset = seconds, 0.0

    def beat(self) -> None:
        if time.monotonic() >= self._next_reset:
            self._next_reset = time.monotonic() + self._seconds / 100
            faulthandler.dump_traceback_later(self._seconds, exit=True, file=sys.__stderr__ or sys.stderr)

    def stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._next_reset = 0.0


def limit_threads(count: int) -> None:
    """Libraries take every core of the node unasked, or just one under `ray up`."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(count)
    threadpool_limits(count)
    cv2.setNumThreads(1)


def keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and the next one must fault its pages in again."""
    # torch then asks for huge pages, which makes the faults that remain far fewer.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 64 << 20)


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread, which adds up over many readers."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
