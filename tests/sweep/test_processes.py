"""Embedded runs as whole processes: killed, interrupted, sharing a store, and traced."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import wmscore
from tests.support.clips import run_command, same_rows, write_sweep
from tests.support.programs import lacking, require
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Long enough to be stopped halfway."""
    settings = write_sweep(
        tmp_path_factory.mktemp("long"), samples=4, checkpoints=8, length=20, size=(240, 320)
    )
    return settings, wmscore.score(**settings)


def stored(out, kind="scores"):
    return {path: path.stat().st_mtime_ns for path in Path(out).glob(f"records/*/{kind}/*/*.npz")}


def stopped(settings, when, how):
    """Runs until `when()`, signals the driver alone, and waits for every process that it had started."""
    with subprocess.Popen(
        run_command(settings), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        wait_until(lambda: stored(settings["out"]))
        children = psutil.Process(run.pid).children(recursive=True)
        agents = []
        for child in children:
            with suppress(psutil.NoSuchProcess):
                agents += [child] * ("Agent" in " ".join(child.cmdline()))
        wait_until(when)
        run.send_signal(how)
        run.wait(60)
        assert len(children) > 3
        # After a SIGKILL, Ray's two agents spend a minute trying to report it before they go.
        for agent in agents if how == signal.SIGKILL else ():
            with suppress(psutil.NoSuchProcess):
                agent.kill()
        errors = run.stderr.read()
    wait_until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), 20)
    return run.returncode, errors


@pytest.mark.parametrize(
    ("how", "kind", "count"),
    [
        (signal.SIGKILL, "scores", 1),
        (signal.SIGKILL, "scores", 60),
        (signal.SIGKILL, "reductions", 1),
        (signal.SIGINT, "scores", 10),
        (signal.SIGTERM, "scores", 10),
    ],
)
def test_a_stopped_run_resumes_to_the_same_rows(sweep, tmp_path, how, kind, count):
    settings = sweep[0] | {"out": tmp_path}
    code, errors = stopped(settings, lambda: len(stored(tmp_path, kind)) >= count, how)
    assert not (tmp_path / "run.json").exists()
    if how != signal.SIGKILL:
        assert (code, "Traceback" in errors) == (1, False), errors
        assert "Finished records are kept" in errors
    kept = stored(tmp_path)
    assert same_rows(wmscore.score(**settings), sweep[1])
    assert kept.items() <= stored(tmp_path).items()


def test_two_jobs_share_one_store(sweep, tmp_path):
    jobs = [sweep[0] | {"out": tmp_path / name, "store": tmp_path / "store", "workers": 1} for name in "ab"]
    runs = [subprocess.Popen(run_command(job), stdout=subprocess.DEVNULL) for job in jobs]
    assert [run.wait() for run in runs] == [0, 0]
    assert all(same_rows(wmscore.load(job["out"]), sweep[1]) for job in jobs)


def test_an_embedded_run_stays_on_loopback(tmp_path, weights):
    isolated = [
        "unshare",
        "--user",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    require("strace", "unshare", "ip")
    if subprocess.run([*isolated, "true"]).returncode:
        lacking("a network namespace of its own")
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-o",
        tmp_path / "trace",
    ]
    settings = write_sweep(tmp_path, samples=1, checkpoints=1) | {"metrics": "psnr,lpips"}
    # Without the suite's own settings for Ray, so that wmscore's are what is tested.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    subprocess.run([*isolated, *trace, *run_command(settings)], env=environment, check=True)
    calls = re.findall(r'(\w+)\(.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    assert {("bind", "127.0.0.1"), ("connect", "127.0.0.1")} <= {
        (call, a.removeprefix("::ffff:")) for call, a in calls
    }
    assert {(call, a) for call, a in calls if a.removeprefix("::ffff:") not in ("127.0.0.1", "::1")} == set()
