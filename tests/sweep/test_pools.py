import numpy as np
import pytest

from tests.support.clips import save
from wmscore import storage
from wmscore.engine import machine
from wmscore.engine.executors.ray.pools import Hardware, pools
from wmscore.engine.job import Job
from wmscore.engine.options import PoolOptions
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import source_at
from wmscore.networks.catalogue import ALEXNET, WAN_VAE
from wmscore.networks.weights import Weights
from wmscore.scorers.checks import CHECKS
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store

LPIPS = Scorer(name="a", score=print, weights={ALEXNET.name: Weights(ALEXNET, "", {})})


@pytest.mark.parametrize(
    ("networks", "gigabytes", "actors", "threads"),
    [([ALEXNET], 64, 8, 1), ([ALEXNET], 13, 4, 2), ([ALEXNET, WAN_VAE], 24, 2, 4), ([WAN_VAE], 8, 1, 8)],
)
def test_model_actors_on_a_laptop_fit_its_memory_and_use_its_cores(networks, gigabytes, actors, threads):
    scorer = Scorer(name="a", score=print, weights={each.name: Weights(each, "", {}) for each in networks})
    laptop = Hardware(cores=8, gpus=0, memory=gigabytes << 30, attached=False)
    _, pool = pools(Job(scorers={}, store=Store("")), [scorer], laptop, units=100)
    assert (pool.size, pool.threads) == (actors, threads)


def test_larger_frames_leave_room_for_fewer_actors(tmp_path):
    laptop, sizes = Hardware(cores=8, gpus=0, memory=13 << 30, attached=False), []
    for size in ((48, 64), (2160, 3840)):
        video = source_at(str(save(tmp_path / f"{size[0]}.npy", np.zeros((1, *size, 3), np.uint8))))
        job = Job(
            scorers={"video": CHECKS}, store=Store(""), samples=[Sample(id="a", episode="a", video=video)]
        )
        sizes.append(pools(job, [LPIPS], laptop)[1].size)
    assert sizes == [4, 3]


def test_a_gpu_gets_two_cpu_actors_or_as_many_as_its_metrics_need():
    job = Job(scorers={}, store=Store(""), device="cuda", pools=PoolOptions(workers=3))
    cluster = Hardware(cores=0, gpus=0, memory=0, attached=True)
    slow = Scorer(name="b", score=print, core_seconds=3.5)
    assert [[pool.size for pool in pools(job, each, cluster)] for each in ([LPIPS], [LPIPS, slow])] == [
        [6, 3],
        [12, 3],
    ]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/",
            {"cpu.max": "50000 100000", "memory.max": "5000000", "memory.stat": "anon 1000000\nfile 3000000"},
        ),
        (
            "0::/slurm/job/step",
            {
                **{"slurm/job/step/cpu.max": "max 100000", "slurm/job/step/memory.max": "max"},
                **{"slurm/job/cpu.max": "100000 100000", "slurm/job/memory.max": "4000000"},
            },
        ),
        (
            "3:cpu,cpuacct:/docker/a\n2:memory:/docker/a",
            {
                **{"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
                **{"memory/memory.limit_in_bytes": "5000000", "memory/memory.stat": "total_rss 1000000"},
            },
        ),
    ],
    ids=["container", "slurm", "version 1"],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        storage.write(str(tmp_path / name), text.encode())
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert (machine.count_cores(), machine.available_memory()) == (1, 4_000_000)
