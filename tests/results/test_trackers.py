"""What `--log` writes, read back from each real library's own files."""

import json
import os
import struct
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import patch

import pyarrow as pa
import pytest

from tests.results.sweeps import make_sweep
from tests.support.servers import free_port
from wmscore.errors import Refused
from wmscore.report.trackers import Trackers, check_destination

OUT = "s3://bucket/scores"
PSNR = "wmscore/psnr"


def results_of(psnr, incomplete=()):
    """Just what trackers read of a sweep, with a PSNR for each checkpoint."""
    rows = [
        {"checkpoint": name, "level": "overall", "metric": "psnr", "complete": name not in incomplete}
        for name in psnr
    ]
    return SimpleNamespace(
        run={"checkpoints": list(psnr)},
        summary=pa.Table.from_pylist(rows),
        scalars=lambda name: {"psnr": psnr[name]},
    )


def log(spec, *rounds, out=OUT):
    with Trackers([spec], out) as trackers:
        for results in rounds:
            trackers.log(results)


def read_tensorboard(folder):
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

    events = EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload()
    for run, content in events.Runs().items():
        for chart in content["scalars"]:
            yield run, chart, [(point.step, point.value) for point in events.Scalars(run, chart)]


def wandb_records(file):
    """An offline run is a LevelDB log, in blocks of 32 KiB, for which wandb has no public reader."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = file.read_bytes(), 7, b""
    while at < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""
        if -at % 32768 < 7:
            at += -at % 32768


def read_wandb(folder):
    import wandb

    # Its service may still be writing a finished run.
    wandb.teardown()
    for file in folder.rglob("*.wandb"):
        records, curves = list(wandb_records(file)), defaultdict(list)
        run = next(record.run for record in records if record.HasField("run"))
        if run.project != "study":
            continue
        assert any(record.HasField("exit") for record in records)
        axis = next(r.metric.step_metric for r in records if r.metric.glob_name == "wmscore/*")
        for record in records:
            row = {i.key or i.nested_key[0]: json.loads(i.value_json) for i in record.history.item}
            for chart in (key for key in row if key.startswith("wmscore")):
                curves[chart].append((row[axis], row[chart]))
        yield from ((run.display_name, chart, points) for chart, points in curves.items())


def read_mlflow(experiment):
    from mlflow import MlflowClient

    client = MlflowClient()
    for run in client.search_runs([client.get_experiment_by_name(experiment).experiment_id]):
        assert run.info.status == "FINISHED"
        for chart in run.data.metrics:
            history = sorted(client.get_metric_history(run.info.run_id, chart), key=lambda m: m.timestamp)
            yield run.info.run_name, chart, [(point.step, point.value) for point in history]


@pytest.fixture(autouse=True)
def offline(tmp_path, tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB", "MLFLOW"))]:
        monkeypatch.delenv(name)
    settings = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}",
        **{f"WANDB_{kind}DIR": tmp_path for kind in ("", "CONFIG_", "CACHE_", "DATA_")},
        "NETRC": tmp_path / "netrc",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        # Shared, since creating the tables takes seconds.
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path_factory.getbasetemp()}/mlflow.db",
    }
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, {name: str(value) for name, value in settings.items()}):
        yield
        if "wandb" in sys.modules:
            sys.modules["wandb"].teardown()


@pytest.fixture(params=["tensorboard", "wandb", "mlflow"])
def tracker(request, tmp_path):
    """Its `curves()` are lists of (step, value) by (series, chart), and fail if there are two of one."""
    target, read = {
        "tensorboard": ("logs", lambda: read_tensorboard(tmp_path / "logs")),
        "wandb": ("team/study", lambda: read_wandb(tmp_path)),
        "mlflow": (str(tmp_path), lambda: read_mlflow(str(tmp_path))),
    }[request.param]

    def curves():
        found = [((run.partition("/")[2], chart), points) for run, chart, points in read()]
        assert len(found) == len(dict(found))
        return {key: sorted(points, key=lambda point: point[0]) for key, points in found}

    return SimpleNamespace(kind=request.param, spec=f"{request.param}:{target}", read=read, curves=curves)


def test_a_sweep_is_logged_without_its_baselines(tracker):
    sweep = make_sweep({"step_1k": 2.0, "step_2k": 1.0}, episodes=4, metrics=["psnr", "fvd"]).results()
    figures = defaultdict(dict)
    for row in sweep.summary.to_pylist():
        if row["level"] == "overall" and row["value"] is not None:
            figures[row["checkpoint"]][row["metric"]] = row["value"]
    log(tracker.spec, sweep)
    assert tracker.curves() == {
        ("step_N", f"wmscore/{score}"): [
            (1000, pytest.approx(figures["step_1k"][score])),
            (2000, pytest.approx(figures["step_2k"][score])),
        ]
        for score in ("psnr", "fvd", "kvd")
    }


def test_a_watch_logs_late_and_changed_figures_and_nothing_twice(tracker, capsys):
    rounds = [
        results_of({"step_20": 2.0, "step_30": 3.0}),
        results_of({"step_10": 0.5, "step_20": 2.0, "step_30": 3.0, "step_40": 9.0}, ["step_10", "step_40"]),
        results_of({"step_10": 1.0, "step_20": 2.0, "step_30": 3.5, "step_40": 9.0}, ["step_40"]),
    ]
    log(tracker.spec, *rounds, rounds[-1])
    replaced = [] if tracker.kind == "tensorboard" else [(30, 3.0)]
    assert tracker.curves() == {("step_N", PSNR): [(10, 1.0), (20, 2.0), *replaced, (30, 3.5)]}
    assert capsys.readouterr().err.count("step_40 lacks samples, so its psnr cannot be logged") == 1


def test_every_checkpoint_keeps_its_own_point(tracker, tmp_path, capsys):
    odd = "../../../it's <b>$ü|%"
    names = ["step_1000", "step_1k", "step_1000_ema", "b/step_1000", "final", odd]
    log(tracker.spec, results_of({name: float(i) for i, name in enumerate(names)}))
    escaped = odd.replace("..", "%..") if tracker.kind == "tensorboard" else odd
    assert tracker.curves() == {
        ("step_N", PSNR): [(1000, 0.0)],
        ("step_1k", PSNR): [(1000, 1.0)],
        ("step_N_ema", PSNR): [(1000, 2.0)],
        ("b/step_N", PSNR): [(1000, 3.0)],
        ("final", "wmscore_no_step/psnr"): [(0, 4.0)],
        (escaped, "wmscore_no_step/psnr"): [(0, 5.0)],
    }
    assert "final names no training step" in capsys.readouterr().err


@pytest.mark.parametrize("tracker", ["tensorboard", "mlflow"], indirect=True)
def test_a_second_run_continues_the_curve_and_another_sweep_does_not(tracker):
    log(tracker.spec, results_of({"step_2": 0.25, "step_3": 0.5}))
    log(tracker.spec, results_of({"step_1": 0.125, "step_2": 0.25}))
    assert tracker.curves() == {("step_N", PSNR): [(1, 0.125), (2, 0.25), (3, 0.5)]}
    log(tracker.spec, results_of({"step_2": 7.0}), out="s3://another/scores")
    assert sorted(len(points) for *_, points in tracker.read()) == [1, 3]


def test_tensorboard_holds_rising_steps_and_withdraws_a_figure_found_incomplete(tmp_path):
    first = results_of({"step_2": 2.0, "step_3": 3.0})
    log("tensorboard:logs", first, results_of({"step_1": 1.0, "step_2": 2.0, "step_3": 3.0}, ["step_2"]))
    assert [points for *_, points in read_tensorboard(tmp_path)] == [[(1, 1.0), (3, 3.0)]]


def test_a_running_tensorboard_follows_the_rounds(tmp_path):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    log("tensorboard:logs", results_of({"step_3": 3.0}))
    (folder,) = tmp_path.glob("logs/*/step_N")
    viewer = EventAccumulator(str(folder), tensor_size_guidance={"scalars": 0}).Reload()
    for step, shown in ((1, [1, 3]), (2, [1, 2, 3])):
        log("tensorboard:logs", results_of({f"step_{step}": 1.0}))
        assert [point.step for point in viewer.Reload().Tensors(PSNR)] == shown
    assert len(list(folder.iterdir())) == 2


def test_wandb_keeps_a_runs_id_until_the_server_refuses_it(tmp_path, monkeypatch):
    import wandb

    ids, init = [], wandb.init

    def refusing_the_third(**arguments):
        ids.append(arguments["id"])
        if len(ids) == 3:
            raise wandb.errors.CommError("previously created and deleted")
        return init(**{**arguments, "dir": tmp_path / str(len(ids))})

    monkeypatch.setattr(wandb, "init", refusing_the_third)
    for _ in range(3):
        log("wandb:study", results_of({"step_1": 1.0}))
    assert ids[0] == ids[1] == ids[2] != ids[3]
    assert len(list(read_wandb(tmp_path))) == 3


def test_the_callers_runs_stay_open_and_untouched():
    import mlflow
    import wandb

    with wandb.init(project="training") as wandb_run, mlflow.start_run() as mlflow_run:
        with Trackers(["wandb:study", "mlflow:beside training"], OUT) as trackers:
            trackers.log(results_of({"step_1": 1.0}))
        assert wandb.run is wandb_run
        wandb_run.log({"loss": 1.0})
        assert PSNR not in dict(wandb_run.summary)
        assert mlflow.active_run() is mlflow_run
        stored = mlflow.get_run(mlflow_run.info.run_id)
        assert (stored.info.status, stored.data.metrics) == ("RUNNING", {})


def test_the_environment_is_left_as_it_was(tracker):
    before = dict(os.environ)
    log(tracker.spec, results_of({"step_1": 1.0}))
    assert dict(os.environ) == before


def test_a_failed_tracker_costs_one_line_and_catches_up(tmp_path, capsys):
    results = results_of({"step_1": 1.0})
    with Trackers(["tensorboard:broken", "tensorboard:sound"], OUT) as trackers:
        obstacle = next((tmp_path / "broken").iterdir()) / "step_N"
        obstacle.touch()
        trackers.log(results)
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("Could not log to tensorboard:broken: ")
        assert [points for *_, points in read_tensorboard(tmp_path / "sound")] == [[(1, 1.0)]]
        obstacle.unlink()
        trackers.log(results)
    assert [points for *_, points in read_tensorboard(tmp_path / "broken")] == [[(1, 1.0)]]


@pytest.mark.parametrize(
    ("spec", "environment", "reason"),
    [
        ("tensorboard:file/logs", {}, "Not a directory"),
        ("wandb:study", {"WANDB_MODE": "online"}, "not logged in"),
        ("wandb:study", {"WANDB_SWEEP_ID": "abc"}, "the agent's own run"),
        ("wandb:a#b", {}, "Invalid project name"),
        (
            "mlflow:study",
            {
                "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}",
                "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
            },
            "Connection refused",
        ),
    ],
)
def test_an_unusable_tracker_is_refused_on_entering(spec, environment, reason, tmp_path):
    (tmp_path / "file").touch()
    os.environ.update(environment)
    with pytest.raises(Refused, match=f"^cannot log to {spec}: .*{reason}.*$"):
        log(spec)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("wandb", "give tensorboard:DIR"),
        ("tensorboard:", "give tensorboard:DIR"),
        ("tensorbord:logs", "did you mean 'tensorboard'"),
        ("tensorboard:s3://bucket/logs", "must be a local folder"),
        ("mlflow:http://127.0.0.1:5000", "MLFLOW_TRACKING_URI"),
    ],
)
def test_a_bad_destination_is_refused(spec, reason):
    with pytest.raises(Refused, match=reason):
        check_destination(spec)


def test_a_folder_of_logs_does_not_pass_for_the_library(tmp_path, monkeypatch):
    (tmp_path / "wandb").mkdir()
    monkeypatch.delitem(sys.modules, "wandb", raising=False)
    with patch.object(sys, "path", [str(tmp_path)]), pytest.raises(Refused, match=r"'wmscore\[wandb\]'"):
        check_destination("wandb:study")


def test_checking_and_an_empty_list_import_nothing_heavy():
    script = """
import sys
from wmscore.report.trackers import Trackers, check_destination
assert all(check_destination(spec) == spec for spec in ("tensorboard:a", "wandb:b", "mlflow:c"))
with Trackers([], "out") as trackers:
    trackers.log(None)
print(*{"tensorboard", "wandb", "mlflow", "torch", "numpy", "pyarrow"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""
