"""Ray's real autoscaler, with cluster.yaml's node types on its fake provider.

    python -m tests.support.autoscaler FOLDER CAPACITY COMMAND...

CAPACITY is JSON: how many nodes of each type can be had. It runs the command on the cluster, waits for the
workers to go, and exits with the command's code. FOLDER/events has a JSON line for each launch and ending.
Run it in namespaces of its own, so that it reaches nothing and ends whole.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE

from tests.support.servers import listens, wait_until

ADDRESS = "127.0.0.1:6379"


def events(folder):
    path = Path(folder, "events")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Provider(FakeMultiNodeProvider):
    def _log(self, event, kind, node=None):
        with Path(self.provider_config["folder"], "events").open("a") as file:
            print(json.dumps({"event": event, "type": kind, "node": node, "time": time.time()}), file=file)

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        kind = tags[TAG_RAY_USER_NODE_TYPE]
        room = self.provider_config["capacity"].get(kind, 0) - len(
            self.non_terminated_nodes({TAG_RAY_USER_NODE_TYPE: kind})
        )
        for _ in range(count):
            self._log("asked", kind)
        for _ in range(min(count, room)):
            self._create_node_with_resources_and_labels(node_config, tags, 1, resources, labels)
            self._log("launched", kind, list(self._nodes)[-1])
        if count > room:
            raise NodeLaunchException("InsufficientInstanceCapacity", "There is no spot capacity.", None)

    def terminate_node(self, node_id):
        kind = self.node_tags(node_id)[TAG_RAY_USER_NODE_TYPE]
        super().terminate_node(node_id)
        self._log("ended", kind, node_id)


def configuration(folder, capacity):
    real = yaml.safe_load(Path(__file__).parents[2].joinpath("cluster.yaml").read_text())
    types = {
        "ray.head.default" if name == real["head_node_type"] else name: {
            **node,
            "node_config": {},
            "resources": node["resources"] | {"object_store_memory": 100 << 20},
        }
        for name, node in real["available_node_types"].items()
    }
    types["ray.head.default"] |= {"max_workers": 0, "resources": {"CPU": 0}}
    provider = {
        "type": "external",
        "module": "tests.support.autoscaler.Provider",
        **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True),
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
        "gcs_address": ADDRESS,
        "folder": folder,
        "capacity": capacity,
    }
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {
        "cluster_name": "fake",
        "max_workers": real["max_workers"],
        "idle_timeout_minutes": 0.25,
        "provider": provider,
        "available_node_types": types,
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in commands},
    } | {key: real[key] for key in real.keys() & {"upscaling_speed"}}


if __name__ == "__main__":
    folder, capacity, *command = sys.argv[1:]
    Path(folder, "cluster.yaml").write_text(json.dumps(configuration(folder, json.loads(capacity))))
    variables = {
        "AUTOSCALER_UPDATE_INTERVAL_S": "2",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        # Every node is on this machine, and would start an idle worker for each of its 16 cores.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        **dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID),
    }
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--num-cpus=0"]
    start += ["--include-dashboard=false", f"--autoscaling-config={folder}/cluster.yaml"]
    subprocess.Popen(
        [*start, "--object-store-memory=100000000"], env=os.environ | variables, stdout=subprocess.DEVNULL
    )
    wait_until(lambda: listens(6379))
    code = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ADDRESS}).returncode

    def all_gone():
        happened = [each["event"] for each in events(folder)]
        return happened.count("launched") == happened.count("ended")

    wait_until(all_gone, 120)
    sys.exit(code)
