"""Other GPU types, where the usual one has no capacity.

Ray's autoscaler tries a type whose launches fail again and again, and never another. A node type with one GPU
offers itself by being named fallback_1, fallback_2 and so on, and having a resource of that name to ask for.
"""

import time
from collections import Counter
from itertools import count

import ray
from ray.autoscaler.sdk import request_resources
from ray.autoscaler.v2.sdk import get_cluster_status

# A type whose launch failed is passed over for this long.
_SHUNNED_SECONDS = 300


class Fallbacks:
    def __init__(self, gpus: int) -> None:
        self._gpus, self._asked = gpus, False
        self._failed: dict[str, float] = {}

    def look(self) -> None:
        """Asks the first fallback that has not failed lately for the GPUs that are neither up nor coming."""
        present, now = ray.cluster_resources(), time.monotonic()
        if present.get("GPU", 0) >= self._gpus:
            self.withdraw()
            return
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        self._failed |= {launch.ray_node_type_name: now for launch in status.failed_launches}
        shunned = {kind for kind, when in self._failed.items() if now - when < _SHUNNED_SECONDS}
        coming = Counter(node.ray_node_type_name for node in status.pending_nodes)
        for launch in status.pending_launches:
            coming[launch.ray_node_type_name] += launch.count * (launch.ray_node_type_name not in shunned)
        lacking = self._gpus - int(present.get("GPU", 0)) - coming.total()
        if lacking <= 0 or not shunned:
            self.withdraw()
            return
        kind = next(name for number in count(1) if (name := f"fallback_{number}") not in shunned)
        # The request is for a total, and Ray Data overwrites it now and then.
        request_resources(bundles=[{kind: 1}] * (int(present.get(kind, 0)) + coming[kind] + lacking))
        self._asked = True

    def withdraw(self) -> None:
        if self._asked:
            request_resources(bundles=[])
            self._asked = False
