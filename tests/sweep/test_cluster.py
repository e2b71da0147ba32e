"""Runs attached to real clusters on loopback."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import wmscore
from tests.support.clips import run_command, same_rows, write_sweep
from tests.support.servers import wait_until
from wmscore import storage

pytestmark = pytest.mark.slow


def test_ray_job_submit_from_s3_to_s3(head, checkout, scored, bucket):
    settings = write_sweep(bucket)
    storage.write(
        f"{bucket}/job.yaml", "".join(f"{name}: {value}\n" for name, value in settings.items()).encode()
    )
    variables = f'{{"env_vars": {{"WMSCORE_JOB": "{bucket}/job.yaml"}}}}'
    entrypoint = "--", sys.executable, "-m", "wmscore.run"
    done = head[0]("submit", "--working-dir", ".", "--runtime-env-json", variables, *entrypoint, cwd=checkout)
    assert done.returncode == 0, done.stdout + done.stderr
    assert same_rows(wmscore.load(settings["out"]), scored[1])


def test_ray_job_stop_keeps_records_and_leaves_no_actor(head, checkout, bucket):
    job, process = head
    settings = write_sweep(bucket, samples=2, checkpoints=8, length=49) | {"size": "960x1280"}
    job(
        "submit",
        "--no-wait",
        "--submission-id",
        "night",
        "--working-dir",
        ".",
        "--",
        *run_command(settings),
        cwd=checkout,
    )
    wait_until(lambda: storage.list_files(f"{settings['out']}/records/v1/scores"))

    def ours():
        found = []
        for child in process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += re.findall("MapWorker|Ledger|wmscore.run", " ".join(child.cmdline()))
        return found

    assert "MapWorker" in ours()
    assert job("stop", "night").returncode == 0
    wait_until(lambda: not ours(), 30)
    assert storage.list_files(f"{settings['out']}/records/v1/scores")
    assert not storage.find(f"{settings['out']}/run.json")


def test_a_gpu_node_joins_late_and_is_lost(cluster_environment, bucket, weights, tmp_path):
    settings = write_sweep(bucket, samples=4, checkpoints=4) | {"metrics": "psnr,lpips", "workers": 1}
    expected = wmscore.score(**settings | {"out": tmp_path / "out"})
    program = "from tests.support.faults import run_with\n"
    program += f"run_with({settings | {'device': 'cuda'}}, {{'alexnet': 'LogicalGpuLpips'}})"
    log = tmp_path / "log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "tests.support.multinode"], env=cluster_environment, **pipes
    ) as cluster:
        attached = cluster_environment | {"RAY_ADDRESS": cluster.stdout.readline().strip()}

        def order(what):
            print(what, file=cluster.stdin, flush=True)
            return cluster.stdout.readline().strip()

        undecided = subprocess.run(
            run_command(settings | {"device": "auto"}), env=attached, capture_output=True, text=True
        )
        assert (undecided.returncode, "--device cuda to wait" in undecided.stderr) == (2, True)

        with log.open("w") as file:
            run = subprocess.Popen([sys.executable, "-c", program], env=attached, stdout=file, stderr=file)
        try:
            wait_until(lambda: "waiting for a GPU node" in log.read_text())
            first = order("add")
            wait_until(lambda: storage.list_files(f"{settings['out']}/records/v1/scores/lpips"))
            order("remove")
            second = order("add")
            assert run.wait(240) == 0, log.read_text()
        finally:
            run.kill()
    assert re.findall(r"LOADED for cuda with 1 GPU on (\w+)", log.read_text()) == [first, second]
    results = wmscore.load(settings["out"])
    assert results.run["counts"] == {"computed": 16, "reused": 0, "missing": 0, "failed": 0}
    assert same_rows(results, expected)
    assert any(Path(name).parts[1] == "weights" for name in storage.list_files(f"{settings['out']}/records"))
