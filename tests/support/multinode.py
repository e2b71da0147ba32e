"""Starts a cluster of several nodes on this machine, and obeys one line of standard input at a time."""

import sys

from ray.cluster_utils import Cluster

SMALL = {"object_store_memory": 100 << 20}

if __name__ == "__main__":
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **SMALL}
    )
    try:
        cluster.add_node(num_cpus=2, **SMALL)
        print(cluster.address, flush=True)
        gpu_nodes = []
        for order in sys.stdin:
            if order.strip() == "add":
                gpu_nodes.append(cluster.add_node(num_cpus=0, num_gpus=1, **SMALL))
            else:
                cluster.remove_node(gpu_nodes[-1], allow_graceful=False)
            print(gpu_nodes[-1].node_id, flush=True)
    finally:
        cluster.shutdown()
