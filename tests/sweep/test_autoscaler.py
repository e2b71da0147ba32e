"""Sweeps on Ray's real autoscaler, with cluster.yaml's node types."""

import json
import re
import subprocess
import sys
import time

import pytest

import wmscore
from tests.support.autoscaler import events
from tests.support.clips import same_rows, write_sweep
from tests.support.programs import lacking, require

pytestmark = pytest.mark.slow

ISOLATED = [
    "unshare",
    "-rnpf",
    "--mount-proc",
    "--kill-child",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


@pytest.fixture
def night(tmp_path, cluster_environment, weights):
    """Runs a sweep for three GPUs where so many can be had. It returns once every node has gone again."""
    require("unshare", "ip")
    if subprocess.run([*ISOLATED, "true"]).returncode:
        lacking("namespaces of its own")
    settings = write_sweep(tmp_path, samples=12, checkpoints=3) | {
        "metrics": "psnr,lpips",
        "workers": 3,
        "cpu_workers": 2,
    }

    def run(capacity, **more):
        program = "from tests.support.faults import run_with\n"
        program += f"run_with({settings | more | {'device': 'cuda'}}, {{'alexnet': 'LogicalGpuLpips'}})"
        cluster = [
            sys.executable,
            "-m",
            "tests.support.autoscaler",
            tmp_path,
            json.dumps({"cpu": 4} | capacity),
        ]
        command = [*ISOLATED, *cluster, sys.executable, "-c", program]
        done = subprocess.run(command, env=cluster_environment, capture_output=True, text=True, timeout=300)
        happened = events(tmp_path)
        launched = [each for each in happened if each["event"] == "launched"]
        assert len(launched) == sum(each["event"] == "ended" for each in happened), done.stderr
        return done, [each for each in happened if each["type"] != "cpu"]

    return settings, run


def test_three_workers_are_three_gpu_nodes_at_once_and_each_is_used(night, tmp_path):
    settings, run = night
    done, happened = run({"gpu": 8, "fallback_1": 8})
    assert done.returncode == 0, done.stderr
    asked = [each for each in happened if each["event"] == "asked"]
    assert [each["type"] for each in asked] == ["gpu"] * 3 and happened[:3] == asked
    launched = {each["node"] for each in happened if each["event"] == "launched"}
    assert set(re.findall(r"SCORED on (\w+)", done.stdout + done.stderr)) == launched
    assert same_rows(wmscore.load(settings["out"]), wmscore.score(**settings | {"out": tmp_path / "cpu"}))


def test_one_gpu_of_a_fallback_type_finishes_the_sweep(night):
    settings, run = night
    done, happened = run({"fallback_2": 1})
    assert done.returncode == 0, done.stderr
    assert [each["type"] for each in happened if each["event"] == "launched"] == ["fallback_2"]
    assert wmscore.load(settings["out"]).run["counts"]["computed"] == 36


def test_without_a_gpu_the_cpu_metrics_are_stored_and_the_run_ends_with_the_cause(night):
    settings, run = night
    started = time.monotonic()
    done, _ = run({}, node_wait_minutes=0.5)
    assert done.returncode == 1 and time.monotonic() - started > 30
    assert (
        "waiting for a GPU node" in done.stderr
        and "no GPU node joined the cluster in 0.5 minutes" in done.stderr
    )
    assert wmscore.score(**settings | {"metrics": "psnr"}).run["counts"]["reused"] == 36


def test_a_race_keeps_its_gpu_nodes_and_networks_from_round_to_round(night, tmp_path):
    settings, run = night
    race = {"race": True, "finalists": 1, "metrics": "ssim,lpips", "workers": 2}
    done, happened = run({"gpu": 8}, **race)
    assert done.returncode == 0, done.stderr
    launched = [each["node"] for each in happened if each["event"] == "launched"]
    # Every node's log monitor passes on every line, since all nodes share one folder.
    loads = set(re.findall(r"LOADED for cuda with 1 GPU on (\w+) as (\w+)", done.stdout + done.stderr))
    assert len(launched) == 2 and loads and len(loads) == len({node for node, _ in loads})
    results, alone = (
        wmscore.load(settings["out"]),
        wmscore.score(**settings | race | {"out": tmp_path / "cpu"}),
    )
    assert [look["checkpoints"] for look in results.run["race"]["looks"]] == [3, 1]
    assert results.run["race"] == alone.run["race"] and same_rows(results, alone)
