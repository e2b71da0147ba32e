"""`--log`: each checkpoint's figures at its training step, in TensorBoard, Weights & Biases or MLflow."""

import hashlib
import inspect
import os
import re
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from wmscore.errors import Refused, unknown
from wmscore.results.runs import series_and_step

if TYPE_CHECKING:
    from wmscore.results.model import Results

# The values of one series by (step, chart). None marks a figure that does not belong on the curve.
Points = dict[tuple[int, str], float | None]


class _Tracker:
    """Holds one run for each series. Opening it raises if it cannot be written to."""

    def __init__(self, target: str, sweep: str) -> None:
        raise NotImplementedError

    def write(self, series: str, points: Points) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class _TensorBoard(_Tracker):
    def __init__(self, target: str, sweep: str) -> None:
        import tensorboard.backend.event_processing.event_file_loader  # noqa: F401

        self.folder = Path(target).expanduser().absolute() / sweep
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()

    def write(self, series: str, points: Points) -> None:
        """Replaces the series' file, since TensorBoard drops every later point when a step goes back."""
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder = self.folder.joinpath(
            *(part if part.strip(".") else f"%{part}" for part in series.split("/"))
        )
        folder.mkdir(parents=True, exist_ok=True)
        old_files = sorted(folder.glob("events.out.tfevents.*.wmscore"))
        old_events = (event for file in old_files for event in LegacyEventFileLoader(str(file)).Load())
        held = {(event.step, v.tag): v.simple_value for event in old_events for v in event.summary.value}
        # START makes a TensorBoard that is already running forget what it read from the old file.
        events: list[dict[str, Any]] = [
            {"file_version": "brain.Event:2"},
            {"session_log": {"status": "START"}},
        ]
        events += [
            {"step": step, "summary": {"value": [{"tag": chart, "simple_value": value}]}}
            for (step, chart), value in sorted((held | points).items())
            if value is not None
        ]
        with (folder / "partial").open("wb") as stream:
            for event in events:
                RecordWriter(stream).write(Event(wall_time=time.time(), **event).SerializeToString())
        (folder / "partial").rename(folder / f"events.out.tfevents.{time.time_ns()}.wmscore")
        # TensorBoard's Python loader stalls if the file that it follows is deleted, so that one is emptied.
        for file in old_files[-1:]:
            file.write_bytes(b"")
        for file in old_files[:-1]:
            file.unlink()


class _Wandb(_Tracker):
    def __init__(self, target: str, sweep: str) -> None:
        import wandb

        entity, _, project = target.rpartition("/")
        self.sweep, self.entity, self.runs = sweep, entity or None, dict[str, Any]()
        # The console and the machine are the caller's to record, and SageMaker would impose its run id.
        self.settings = wandb.Settings(
            project=project,
            console="off",
            silent=True,
            x_disable_stats=True,
            x_disable_meta=True,
            sagemaker_disable=True,
        )
        session = wandb.setup().settings
        if session.sweep_id or session.launch:
            raise Refused("under a W&B agent, wandb would write into the agent's own run")
        if session.mode in ("offline", "dryrun", "disabled") or wandb.run is not None:
            return
        if "prompt" in inspect.signature(wandb.login).parameters:
            logged_in = wandb.login(prompt=False, verify=True)
        else:
            logged_in = bool(wandb.api.api_key) and wandb.login(verify=True)
        if not logged_in:
            raise Refused("not logged in; run `wandb login`, or set WANDB_API_KEY or WANDB_MODE=offline")

    def write(self, series: str, points: Points) -> None:
        rows: dict[int, dict[str, float]] = defaultdict(dict)
        for (step, chart), value in sorted(points.items()):
            if value is not None:
                rows[step][chart] = value
        if rows and series not in self.runs:
            self.runs[series] = self._start(f"{self.sweep}/{series}")
        for step, row in rows.items():
            self.runs[series].log({"checkpoint_step": step, **row})

    def _start(self, name: str) -> Any:
        import wandb

        start = partial(wandb.init, entity=self.entity, name=name, group=self.sweep, settings=self.settings)
        try:
            run = start(id=_digest(name), resume="allow", reinit="create_new")
        except wandb.errors.CommError:
            # The server refuses the id of a run that was deleted.
            run = start(id=uuid.uuid4().hex, resume="allow", reinit="create_new")
        # wandb's own step cannot go back, so a late checkpoint needs another axis.
        run.define_metric("wmscore/*", step_metric="checkpoint_step")
        return run

    def close(self) -> None:
        for run in self.runs.values():
            run.finish()


class _Mlflow(_Tracker):
    def __init__(self, target: str, sweep: str) -> None:
        from mlflow import MlflowClient

        # Unlike mlflow's functions, a client leaves the caller's active run and experiment alone.
        self.client, self.sweep = MlflowClient(), sweep
        found = self.client.get_experiment_by_name(target)
        if found and found.lifecycle_stage != "active":
            raise Refused("the experiment was deleted; restore it, or name another")
        self.experiment = found.experiment_id if found else self.client.create_experiment(target)

    def write(self, series: str, points: Points) -> None:
        from mlflow.entities import Metric

        values = {(step, re.sub(r"[^\w./ -]", "_", c)): v for (step, c), v in points.items() if v is not None}
        if not values:
            return
        client, name = self.client, f"{self.sweep}/{series}"
        found = client.search_runs([self.experiment], f"tags.wmscore_series = '{_digest(name)}'")
        tags = {"wmscore_series": _digest(name)}
        run = (
            found[0] if found else client.create_run(self.experiment, tags=tags, run_name=name)
        ).info.run_id
        history = [
            m for chart in {chart for _, chart in values} for m in client.get_metric_history(run, chart)
        ]
        held = {(m.step, m.key): m.value for m in sorted(history, key=lambda m: m.timestamp)}
        now = time.time_ns() // 1_000_000
        new = [Metric(c, v, now, step) for (step, c), v in values.items() if held.get((step, c)) != v]
        client.log_batch(run, new, synchronous=True)
        client.set_terminated(run)


# Each name is also that of the library's module and of the extra that installs it.
_TRACKERS: dict[str, type[_Tracker]] = {"tensorboard": _TensorBoard, "wandb": _Wandb, "mlflow": _Mlflow}


def check_destination(spec: str) -> str:
    """Validates one `--log` value, without importing its library."""
    kind, _, target = spec.partition(":")
    if not kind or not target.strip():
        raise Refused(f"cannot log to {spec!r}: give tensorboard:DIR, wandb:PROJECT or mlflow:EXPERIMENT")
    if kind not in _TRACKERS:
        raise unknown("tracker", kind, _TRACKERS)
    if "://" in target:
        hints = {"tensorboard": "DIR must be a local folder", "wandb": "WANDB_BASE_URL names the server"}
        raise Refused(f"cannot log to {spec}: {hints.get(kind, 'MLFLOW_TRACKING_URI names the server')}")
    # A folder of logs called wandb/ in the working folder is found too, as a module without an origin.
    if getattr(find_spec(kind), "origin", None) is None:
        raise Refused(f"cannot log to {spec}: {kind} is not installed; pip install 'wmscore[{kind}]'")
    return spec


class Trackers:
    """The destinations of one sweep, whose output URI is `name`. Only entering can raise."""

    def __init__(self, specs: Sequence[str], name: str) -> None:
        self._specs = [check_destination(spec) for spec in dict.fromkeys(specs)]
        # Many sweeps' folders have the same last part, such as scores/.
        self._sweep = f"{Path(name).name}-{_digest(name)[:6]}"
        self._open: dict[str, _Tracker] = {}
        self._sent: dict[tuple[str, str], Points] = defaultdict(dict)
        self._owners: dict[tuple[str, int | None], str] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        for spec in self._specs:
            kind, _, target = spec.partition(":")
            try:
                with _tracker_environment():
                    self._open[spec] = _TRACKERS[kind](target, self._sweep)
            except Exception as error:
                raise Refused(f"cannot log to {spec}: {_one_line(error)}") from error
        return self

    def __exit__(self, *_: object) -> None:
        for spec, tracker in self._open.items():
            with _surviving_failure(spec):
                tracker.close()

    def log(self, results: "Results") -> None:
        """Sends what is new or changed. What a tracker fails to take is sent again by the next call."""
        curves = self._curves(results) if self._open else {}
        for spec, tracker in self._open.items():
            with _surviving_failure(spec):
                for series, points in curves.items():
                    sent = self._sent[spec, series]
                    if changed := dict(points.items() - sent.items()):
                        tracker.write(series, changed)
                        sent.update(changed)

    def _curves(self, results: "Results") -> dict[str, Points]:
        from wmscore.results.model import where

        overall = where(results.summary, level="overall").to_pylist()
        incomplete = {(row["checkpoint"], row["metric"]) for row in overall if not row["complete"]}
        curves: dict[str, Points] = defaultdict(dict)
        for checkpoint in results.run["checkpoints"]:
            series, step = series_and_step(checkpoint)
            if (owner := self._owners.setdefault((series, step), checkpoint)) != checkpoint:
                series = checkpoint
                self._say_once(f"{checkpoint} has the step of {owner}, so it is logged as its own series.")
            section = "wmscore_no_step" if step is None else "wmscore"
            if step is None:
                self._say_once(f"{checkpoint} names no training step, so it is logged under {section}/.")
            figures = results.scalars(checkpoint)
            if lacking := [score for score in figures if (checkpoint, score) in incomplete]:
                self._say_once(f"{checkpoint} lacks samples, so its {', '.join(lacking)} cannot be logged.")
            for score, value in figures.items():
                curves[series][step or 0, f"{section}/{score}"] = None if score in lacking else value
        return curves

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr)


@contextmanager
def _tracker_environment() -> Iterator[None]:
    """Removes the variables that the libraries add, such as the address of wandb's service."""
    before = set(os.environ)
    # By default mlflow waits minutes for a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    try:
        yield
    finally:
        for name in set(os.environ) - before:
            if "WANDB" in name or "MLFLOW" in name:
                del os.environ[name]


@contextmanager
def _surviving_failure(spec: str) -> Iterator[None]:
    try:
        with _tracker_environment():
            yield
    except Exception as error:
        print(f"Could not log to {spec}: {_one_line(error)}", file=sys.stderr)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
