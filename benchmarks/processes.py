"""Runs a Python command, and measures it and the actors that it starts."""

import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Measured:
    seconds: float
    output: str
    # By role: driver, Ledger, CpuActor and ModelActor. Both are the largest of any one process.
    peak_megabytes: dict[str, float]
    core_seconds: dict[str, float]
    # Of every process together, Ray's own too.
    all_core_seconds: float
    # As time.time() has it.
    started: float


def measured(*arguments: object, **variables: str) -> Measured:
    """Linux only: the peaks are the kernel's own, read once a second."""
    peaks: dict[str, float] = {}
    used: dict[str, float] = {}
    by_process: dict[int, float] = {}
    with tempfile.TemporaryFile("w+") as output:
        started = time.time()
        driver = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, env=os.environ | variables
        )
        while psutil.wait_procs([driver], _SAMPLE_SECONDS)[1]:
            with suppress(psutil.NoSuchProcess, OSError):
                for process in (driver, *driver.children(recursive=True)):
                    by_process[process.pid] = sum(process.cpu_times()[:2])
                    roles = re.findall("Ledger|CpuActor|ModelActor", " ".join(process.cmdline()))
                    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                    for role in (["driver"] if process is driver else roles[:1]) if peak else ():
                        peaks[role] = max(peaks.get(role, 0), round(int(peak[1]) / 1000))
                        used[role] = max(used.get(role, 0), by_process[process.pid])
        seconds = time.time() - started
        if driver.returncode:
            sys.exit(f"{arguments} ended with {driver.returncode}")
        output.seek(0)
        return Measured(seconds, output.read(), peaks, used, sum(by_process.values()), started)
