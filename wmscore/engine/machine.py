"""The cores and memory that this process may use. A container or a Slurm job has less than its machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group, of version 1 or 2, and those above it: each may set a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / (controllers and controller) / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Of those of the files that exist. Empty where one says `max`."""
    with suppress(OSError, ValueError):
        return [
            int(word)
            for name in names
            if (group / name).exists()
            for word in (group / name).read_text().split()
        ]
    return []


def count_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas if quota and quota[0] > 0)])


def available_memory() -> int:
    """In bytes. What the page cache holds counts as free."""
    rooms = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        if limit := _numbers(group, "memory.max", "memory.limit_in_bytes"):
            statistics = group / "memory.stat"
            used = dict(map(str.split, statistics.read_text().splitlines())) if statistics.exists() else {}
            held = ("anon", "shmem") if "anon" in used else ("total_rss", "total_shmem")
            rooms.append(limit[0] - sum(int(used.get(name, 0)) for name in held))
    return max(min(rooms), 0)
