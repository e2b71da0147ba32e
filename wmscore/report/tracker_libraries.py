"""How TensorBoard, Weights & Biases and MLflow each take a series of points."""

import hashlib
import inspect
import os
import re
import tempfile
import time
import uuid
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from wmscore.errors import Refused

# The values of one series by (step, chart). None marks a figure that does not belong on the curve.
Points = dict[tuple[int, str], float | None]


class Tracker:
    """Holds one run for each series. Opening it raises if it cannot be written to."""

    def __init__(self, target: str, sweep: str) -> None:
        raise NotImplementedError

    def write(self, series: str, points: Points) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class TensorBoard(Tracker):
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


class Wandb(Tracker):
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
            run = start(id=short_hash(name), resume="allow", reinit="create_new")
        except wandb.errors.CommError:
            # The server refuses the id of a run that was deleted.
            run = start(id=uuid.uuid4().hex, resume="allow", reinit="create_new")
        # wandb's own step cannot go back, so a late checkpoint needs another axis.
        run.define_metric("wmscore/*", step_metric="checkpoint_step")
        return run

    def close(self) -> None:
        for run in self.runs.values():
            run.finish()


class Mlflow(Tracker):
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
        found = client.search_runs([self.experiment], f"tags.wmscore_series = '{short_hash(name)}'")
        tags = {"wmscore_series": short_hash(name)}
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


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
