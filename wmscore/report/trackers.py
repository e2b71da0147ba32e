"""`--log`: each checkpoint's figures at its training step, in TensorBoard, Weights & Biases or MLflow."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wmscore.errors import Refused, one_line, unknown
from wmscore.report.tracker_libraries import Mlflow, Points, TensorBoard, Tracker, Wandb, short_hash
from wmscore.results.runs import series_and_step

if TYPE_CHECKING:
    from wmscore.results.model import Tables

# Each name is also that of the library's module and of the extra that installs it.
_TRACKERS: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "wandb": Wandb, "mlflow": Mlflow}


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
        self._sweep = f"{Path(name).name}-{short_hash(name)[:6]}"
        self._open: dict[str, Tracker] = {}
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
                raise Refused(f"cannot log to {spec}: {one_line(error, 600)}") from error
        return self

    def __exit__(self, *_: object) -> None:
        for spec, tracker in self._open.items():
            with _surviving_failure(spec):
                tracker.close()

    def log(self, results: "Tables") -> None:
        """Sends what is new or changed. What a tracker fails to take is sent again by the next call."""
        curves = self._curves(results) if self._open else {}
        for spec, tracker in self._open.items():
            with _surviving_failure(spec):
                for series, points in curves.items():
                    sent = self._sent[spec, series]
                    if changed := dict(points.items() - sent.items()):
                        tracker.write(series, changed)
                        sent.update(changed)

    def _curves(self, results: "Tables") -> dict[str, Points]:
        from wmscore.results.model import where

        overall = where(results.summary, level="overall").to_pylist()
        incomplete = {(row["checkpoint"], row["metric"]) for row in overall if not row["complete"]}
        curves: dict[str, Points] = defaultdict(dict)
        dropped = results.run["race"]["dropped"] if "race" in results.run else {}
        for checkpoint in (*results.run["checkpoints"], *dropped):
            series, step = series_and_step(checkpoint)
            if (owner := self._owners.setdefault((series, step), checkpoint)) != checkpoint:
                series = checkpoint
                self._say_once(f"{checkpoint} has the step of {owner}, so it is logged as its own series.")
            section = "wmscore_no_step" if step is None else "wmscore"
            if step is None:
                self._say_once(f"{checkpoint} names no training step, so it is logged under {section}/.")
            if checkpoint in dropped:
                for score, estimate in dropped[checkpoint]["estimates"].items():
                    curves[series][step or 0, f"{section}/{score}_partial"] = estimate["value"]
                continue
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
        print(f"Could not log to {spec}: {one_line(error, 600)}", file=sys.stderr)
