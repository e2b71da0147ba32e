"""The settings of `analyze`, `batch` and `compare`, and the metrics that follow from them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from pydantic import Field, field_validator

from wmscore.engine.executors.ray.session import Session
from wmscore.engine.options import AnyCase, SweepOptions, Uri
from wmscore.errors import BadInput, Refused, unknown
from wmscore.inputs.sample import Sample
from wmscore.networks.weights import MissingWeights
from wmscore.schema import Null, Record
from wmscore.scorers import clip, drift, jitter, memory, quality, video
from wmscore.scorers.base import Metric
from wmscore.scorers.commanded import CameraOptions, read_command
from wmscore.scorers.setup import Setup, set_up
from wmscore.sweep.settings import Commas, ProtocolOptions

METRICS = {module.METRIC.name: module.METRIC for module in (drift, jitter, memory, quality, clip)}
# Longer commands are not searched for a loop ahead of time.
_SEARCHED_POSES = 1000


class RolloutSettings(ProtocolOptions, SweepOptions, clip.ClipOptions, memory.MemoryOptions, CameraOptions):
    pose: str | None = Field(None, description="A minWM pose string, such as w*10,a*5, or a pose file.")
    prompt: str | None = Field(None, description="The text that the video was generated from; adds clip.")
    fps: float | None = Field(None, gt=0, description="The frame rate, where the file's is wrong or absent.")
    metrics: Annotated[tuple[Annotated[str, AnyCase], ...], Commas] | None = Field(
        None,
        min_length=1,
        description=f"Comma-separated, from {', '.join(METRICS)}. Default: all that apply.",
    )

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in names or ():
            if name not in (*METRICS, "all"):
                raise unknown("metric", name, METRICS)
        return None if "all" in (names or ()) else names


class BatchSettings(RolloutSettings):
    poses: Uri | None = Field(
        None,
        description="A pose for each video: minWM's text file of pose strings, a manifest with id and pose, "
        "or a folder of pose files named like the videos.",
    )
    prompts: Uri | None = Field(None, description="minWM's text file of prompts, parallel to --poses.")


def _may_loop(sample: Sample) -> bool:
    from wmscore.rollout.revisits import revisits

    with suppress(BadInput):
        if sample.pose is not None:
            command = read_command(sample.pose)
            n_poses = len(command.c2w)
            return n_poses > _SEARCHED_POSES or any(
                revisits(command.at_frames((n_poses - 1) * stride + 1, stride), stride) for stride in (1, 4)
            )
    return False


def _asked(settings: RolloutSettings, samples: Sequence[Sample]) -> list[Metric]:
    if not settings.metrics:
        has_prompt = any(sample.prompt for sample in samples)
        return [metric for metric in METRICS.values() if has_prompt or metric is not clip.METRIC]
    metrics = [metric for name, metric in METRICS.items() if name in settings.metrics]
    for metric in metrics:
        for field in metric.needs:
            if not any(getattr(sample, field) for sample in samples):
                raise Refused(f"{metric.name} needs --{field}")
    return metrics


def unmeasured(metric: Metric, reason: str) -> Record:
    return Record({column.name: Null(reason) for column in metric.columns})


def prepare(
    settings: RolloutSettings, samples: Sequence[Sample], session: Session
) -> tuple[Setup, dict[str, Record]]:
    """The metrics to run, and for each one asked the record that stands where it does not run."""
    metrics = _asked(settings, samples)
    absent = {m.name: unmeasured(m, f"no {' or '.join(m.needs)} was given") for m in metrics}
    if memory.METRIC in metrics and not (settings.force_loop or any(map(_may_loop, samples))):
        # Nothing will be compared, so LPIPS is neither downloaded nor loaded.
        metrics[metrics.index(memory.METRIC)] = replace(memory.METRIC, networks=video.METRIC.networks)

    def ready(chosen: list[Metric]) -> Setup:
        device = session.device(settings.device) if any(m.networks(settings) for m in chosen) else "cpu"
        return set_up([video.METRIC, *chosen], settings, settings.weights, device, settings.precision)

    try:
        return ready(metrics), absent
    except MissingWeights as error:
        if settings.metrics:
            raise
        absent[clip.NAME] = unmeasured(clip.METRIC, str(error))
        return ready([metric for metric in metrics if metric is not clip.METRIC]), absent
