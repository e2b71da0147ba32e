"""The settings of `wmscore probe`."""

from typing import Annotated

from pydantic import Field, field_validator

from wmscore.engine.options import AnyCase, SweepOptions, Uri
from wmscore.errors import unknown
from wmscore.probe.registry import METRICS, ProbeOptions
from wmscore.results.options import VerdictOptions
from wmscore.scorers.base import Options
from wmscore.sweep.settings import Commas, Globs

# The settings of a sweep that concern only videos and networks.
UNUSED = ("weights", "device", "precision", "baselines", "cpu_workers", "batch_size")


class SavedOptions(Options):
    saved: Uri = Field(description="A folder with a subfolder of files, or one file, for each checkpoint.")
    metrics: Annotated[tuple[Annotated[str, AnyCase], ...], Commas] = Field(
        ("all",),
        min_length=1,
        description=f"Comma-separated, from {', '.join(METRICS)}. Default: all that the files allow.",
    )
    files: Globs = Field(
        (), description="Only the files whose name, less its extension, matches. Repeatable."
    )
    checkpoints: Globs = Field((), description="Only the checkpoints whose name matches. Repeatable.")
    layout: str | None = Field(
        None, description="A file's path under the folder, such as {checkpoint}/eval/{name} or {checkpoint}."
    )

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if strays := set(names) - {*METRICS, "all"}:
            raise unknown("metric", min(strays), (*METRICS, "all"))
        return names


class ProbeSettings(VerdictOptions, ProbeOptions, SweepOptions, SavedOptions):
    workers: int | None = Field(
        None, ge=1, description="The most files to score at once. Default: one a core."
    )
    stall_seconds: float = Field(
        4 * 3600, gt=0, description="A metric that takes this long on one file counts as hung."
    )
