"""The settings of `analyze`, `batch` and `compare`."""

from collections.abc import Sequence

from pydantic import Field

from wmscore.engine.options import NetworkOptions, OutputOptions, PoolOptions, ProtocolOptions
from wmscore.options import Uri
from wmscore.scorers import consistency, dino
from wmscore.scorers.registry import VIDEO_METRICS, Choice, MetricOptions, Registry

# Within the output folder of `batch`, that of its sweep.
SWEEP_FOLDER = "_sweep"


class _RolloutRegistry(Registry):
    def choose(self, wanted: Sequence[object]) -> Choice:
        """A rollout has no reference, and what DINO tells of it alone is its consistency."""
        return super().choose([consistency.METRIC.name if each == dino.NAME else each for each in wanted])


ROLLOUT_METRICS = _RolloutRegistry.of(metric for metric in VIDEO_METRICS.built_in.values() if metric.title)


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
