"""Waiting for a cluster's nodes, but not for ever."""

import time
from collections.abc import Callable, Sequence

import ray

from wmscore.errors import Fatal

_WHERE_TO_LOOK = "`ray status` on the head shows the launches that failed"


class NoNode(Fatal):
    def __init__(self, resource: str, minutes: float) -> None:
        super().__init__(
            f"no {resource} node joined the cluster in {minutes:g} minutes (--node-wait-minutes). The usual "
            f"causes are no spot capacity and no quota; {_WHERE_TO_LOOK}. Finished records are kept"
        )
        self.resource = resource


class NodeWait:
    def __init__(self, minutes: float) -> None:
        self._minutes = minutes
        self._since: float | None = None

    def awaited(self, resources: Sequence[str]) -> str:
        """For the progress line. Raises once the cluster has been without one of them for too long."""
        present = ray.cluster_resources()
        absent = next((name for name in resources if not present.get(name)), None)
        self._since = (self._since or time.monotonic()) if absent else None
        if self._since is None:
            return ""
        if time.monotonic() - self._since > 60 * self._minutes:
            raise NoNode(str(absent), self._minutes)
        limit = f"for at most {self._minutes:g} minutes"
        return f"waiting for a {absent} node to join the cluster, {limit}; {_WHERE_TO_LOOK}"

    def for_a_cpu(self, show: Callable[[str], None]) -> None:
        """Asked for together, a CPU is planned onto a GPU node that may never come, and GPUs idle unfed."""
        if not self.awaited(["CPU"]):
            return
        request = ray.remote(num_cpus=1)(lambda: None).remote()
        try:
            while waiting := self.awaited(["CPU"]):
                show(waiting)
                time.sleep(0.5)
        finally:
            ray.cancel(request)
