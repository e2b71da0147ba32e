"""The settings of `wmscore probe`."""

from pydantic import Field

from wmscore.engine.options import OutputOptions
from wmscore.options import Globs, Options, Uri
from wmscore.probe.metrics import PROBE_METRICS
from wmscore.results.options import VerdictOptions
from wmscore.scorers.registry import MetricOptions, Wanted


class SavedOptions(Options):
    topic = "What to score"

    saved: Uri = Field(description="A folder with a subfolder of files, or one file, for each checkpoint.")
    files: Globs = Field((), description="Only the files whose name, less its extension, matches.")
    checkpoints: Globs = Field((), description="Only the checkpoints whose name matches.")
    layout: str | None = Field(
        None, description="A file's path under the folder, such as {checkpoint}/eval/{name} or {checkpoint}."
    )


class ProbeSettings(VerdictOptions, MetricOptions, OutputOptions, SavedOptions):
    topic = "Workers"
    registry = PROBE_METRICS

    metrics: Wanted = Field(
        ("all",),
        min_length=1,
        description="Comma-separated, from {metrics}. Default: all that the files allow.",
    )
    workers: int | None = Field(
        None, ge=1, description="The most files to score at once. Default: one a core."
    )
    stall_seconds: float = Field(
        4 * 3600, gt=0, description="A metric that takes this long on one file counts as hung."
    )
