"""The settings that every job shares, by topic."""

import os
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from wmscore.errors import Refused
from wmscore.options import AnyCase, Commas, Options, Uri, split_at
from wmscore.protocol import PROTOCOLS, Protocol
from wmscore.results.options import VerdictOptions
from wmscore.scorers.base import Metric
from wmscore.scorers.registry import MetricOptions

BATCH_SIZES = {"cpu": 4, "cuda": 64}

Share = Annotated[float, Field(ge=0, le=1)]


class OutputOptions(Options):
    topic: ClassVar[str] = "Where results go"

    out: Uri = Field(description="The folder or S3 prefix for the tables and the report.")
    store: Uri | None = Field(
        None, description="The record store; sweeps may share one. Default: OUT/records."
    )

    @property
    def store_uri(self) -> str:
        return self.store or f"{self.out}/records"


class ProtocolOptions(Options):
    topic: ClassVar[str] = "Which frames are scored"

    protocol: Annotated[Literal["wm4vla", "native"], AnyCase] | None = Field(
        None,
        description="wm4vla: the first 49 frames at 480×640. native: the reference's own length and size. "
        "Default: wm4vla for that benchmark, else native.",
    )
    window: PositiveInt | None = Field(None, description="Score only this many frames from the start.")
    size: Annotated[tuple[PositiveInt, PositiveInt], split_at(r"[xX×,\s]+")] | None = Field(
        None, description="Stretch the frames to HEIGHTxWIDTH, such as 480x640."
    )
    context: int = Field(
        1, ge=0, description="Leading frames that the model was given; per-frame metrics skip them."
    )
    count_context: bool = Field(False, description="Count the context frames in per-frame scores after all.")
    crop: Annotated[tuple[Share, Share, Share, Share], Commas] | None = Field(
        None,
        description="Keep LEFT,TOP,WIDTH,HEIGHT of each generated frame: 0.5,0,0.5,1 is the right half.",
    )
    array_range: Annotated[tuple[float, float], Commas] | None = Field(
        None, description="Black and white in arrays that are not uint8, such as 0,1 or -1,1."
    )

    def protocol_for(self, default: str = "native") -> Protocol:
        named = PROTOCOLS[self.protocol or default]
        changes = self.model_dump(include={"window", "size", "context", "count_context"}, exclude_none=True)
        protocol = replace(named, **changes)
        if protocol.window and protocol.context >= protocol.window:
            raise Refused(
                f"a context of {protocol.context} frames leaves none of the {protocol.window} to score"
            )
        if self.size and self.size[0] * self.size[1] > 4096 * 4096:
            raise Refused("--size is above the limit of 4096×4096 pixels")
        if self.crop and not all(0 < self.crop[i + 2] <= 1.001 - self.crop[i] for i in (0, 1)):
            raise Refused(
                "--crop must be LEFT,TOP,WIDTH,HEIGHT of a box inside the frame, such as 0.5,0,0.5,1"
            )
        if self.array_range and self.array_range[0] >= self.array_range[1]:
            raise Refused("--array-range must be LOW,HIGH, such as 0,1")
        # Changed frames are no longer the published protocol, and must not be labelled as it.
        name = named.name if protocol == named else f"{named.name} (modified)"
        return replace(protocol, name=name, crop=self.crop, array_range=self.array_range)


class NetworkOptions(Options):
    topic: ClassVar[str] = "Networks"

    weights: Uri | None = Field(
        default_factory=lambda: os.environ.get("WMSCORE_WEIGHTS") or None,
        description="A folder or S3 prefix of weight files (WMSCORE_WEIGHTS). Default: download them once.",
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field(
        default_factory=lambda: os.environ.get("WMSCORE_DEVICE") or "auto",  # type: ignore[arg-type]
        description="Where the networks run (WMSCORE_DEVICE). Default: auto.",
    )
    precision: Annotated[Literal["exact", "fast", "float32"], AnyCase] = Field(
        "exact",
        description="exact: float32, but the VAE in bfloat16 on a GPU that has it. "
        "fast: bfloat16 where it is faster. float32: that throughout.",
    )
    batch_size: int | None = Field(
        None, ge=1, description="Frames per forward pass. Default: 4 on CPUs and 64 on GPUs."
    )


class PoolOptions(Options):
    topic: ClassVar[str] = "Workers"

    workers: int | None = Field(
        None,
        ge=1,
        description="The most model actors, and so GPUs, to use. Default: what this machine has; "
        "on a cluster, what is up, and at least 8.",
    )
    cpu_workers: int | None = Field(
        None, ge=1, description="The most CPU actors. Default: to match --workers."
    )
    node_wait_minutes: float = Field(
        30,
        gt=0,
        description="End the run when a cluster has been without a node that it needs for this long.",
    )
    stall_seconds: float = Field(
        600, gt=0, description="An actor that reads no frame for this long counts as hung, and is restarted."
    )


class ScoringOptions(VerdictOptions, NetworkOptions, ProtocolOptions, MetricOptions):
    """How clips are scored, whether they come from files or from a training loop."""

    topic: ClassVar[str] = MetricOptions.topic

    baselines: bool = Field(True, description="Also score the (frozen) and (reference) baselines.")
    real_set: Uri | None = Field(
        None,
        description="Real clips for the distances between sets, in any form that a benchmark may have. "
        "They need not be the generations' pairs, and the generations then need no benchmark.",
    )

    def configured(self, metric: Metric) -> Metric:
        metric = super().configured(metric)
        return metric.against_a_real_set() if self.real_set else metric
