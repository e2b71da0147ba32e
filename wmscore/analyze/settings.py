"""The settings of `analyze`, `batch` and `compare`."""

from dataclasses import replace

from pydantic import Field

from wmscore.engine.options import NetworkOptions, OutputOptions, PoolOptions, ProtocolOptions
from wmscore.options import Uri
from wmscore.scorers.base import Metric
from wmscore.scorers.registry import VIDEO_METRICS, MetricOptions, Registry


def _without_reference(metric: Metric) -> Metric:
    """Its scores of a generation alone."""
    columns = tuple(column for column in metric.columns if not column.uses_reference)
    return replace(
        metric, columns=columns, feature_sets=(), needs=tuple(n for n in metric.needs if n != "video")
    )


ROLLOUT_METRICS = Registry.of(_without_reference(m) for m in VIDEO_METRICS.built_in.values() if m.title)


class RolloutSettings(NetworkOptions, ProtocolOptions, MetricOptions, OutputOptions):
    topic = "What the model was given"
    registry = ROLLOUT_METRICS

    pose: str | None = Field(
        None, description="A pose string, such as w*10,a+l*5, or a file of poses or actions."
    )
    prompt: str | None = Field(None, description="The text that the video was generated from; adds clip.")
    fps: float | None = Field(None, gt=0, description="The frame rate, where the file's is wrong or absent.")


class BatchSettings(PoolOptions, RolloutSettings):
    topic = RolloutSettings.topic

    poses: Uri | None = Field(
        None,
        description="A pose for each video: minWM's text file of pose strings, a manifest with id and pose, "
        "or a folder of pose files named like the videos.",
    )
    prompts: Uri | None = Field(None, description="minWM's text file of prompts, parallel to --poses.")
