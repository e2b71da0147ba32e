"""`wmscore analyze` and `wmscore batch`, and the part of `wmscore compare` that takes rollouts."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import click

from wmscore import storage
from wmscore.analyze.settings import BatchSettings, RolloutSettings
from wmscore.cli.flags import MetricsCommand, flags_of
from wmscore.errors import Refused
from wmscore.inputs.sources import source_at

F = TypeVar("F", bound=Callable[..., Any])

_UNUSED = ("out", "protocol")


def rollout_flags(without: Collection[str] = ()) -> Callable[[F], F]:
    """The flags of `analyze` but for `--output`. Those not given arrive as None."""
    return flags_of(RolloutSettings, (*_UNUSED, "store", "batch_size", *without))


def _output_flag(default: str) -> Callable[[F], F]:
    return click.option(
        "--output", "--out", "out", default=default, show_default=True, help="The folder to write to."
    )


@click.command(cls=MetricsCommand)
@click.argument("video")
@_output_flag("reports/run")
@click.option(
    "--reference", help="A real video of the same camera path, whose scores are shown as the floor."
)
@click.option("--estimate", help="A pose file with another tool's path for the video, to score instead.")
@rollout_flags()
def analyze(video: str, reference: str | None, estimate: str | None, **flags: Any) -> None:
    """Diagnose one rollout: camera drift, jitter, memory and quality decay.

    VIDEO is a video file or a folder of frames. Writes report.html, report.md, metrics.csv, per_frame.csv,
    plots and the recovered path.
    """
    settings = RolloutSettings.checked(flags)
    from wmscore.analyze import folder, report, rollout
    from wmscore.results.wording import printable

    floor = rollout.analyze(reference, settings) if reference else None
    diagnosed = rollout.analyze(video, settings, estimate)
    storage.check_writable(settings.out)
    folder.write(settings.out, diagnosed, floor)
    for title, sentence in report.findings(diagnosed):
        click.echo(f"{title}: {printable(sentence)}.")
    if assumed := diagnosed.found.notes.get("intrinsics"):
        click.echo(f"Intrinsics: {assumed}.", err=True)
    click.echo(f"Report: {settings.out}/report.html", err=True)


@click.command(cls=MetricsCommand)
@click.argument("videos")
@_output_flag("reports/batch")
@flags_of(BatchSettings, _UNUSED)
def batch(videos: str, **flags: Any) -> int:
    """Diagnose many rollouts, as `analyze` does one, and add summary.csv and report.html.

    VIDEOS is a folder, or a glob in quotes. A file that cannot be scored fails alone, with exit code 3.
    """
    settings = BatchSettings.checked(flags)
    from wmscore.analyze.batch import batch as run_batch
    from wmscore.results.wording import printable

    rows = run_batch(videos, settings)
    failed = [row for row in rows if row["status"] != "ok"]
    for row in failed:
        click.echo(printable(f"{row['video']} failed: {row['reason']}"), err=True)
    click.echo(f"{len(rows) - len(failed)} of {len(rows)} videos scored. Summary: {settings.out}/summary.csv")
    click.echo(f"Report: {settings.out}/report.html", err=True)
    return 3 if failed else 0


def is_rollout(argument: str) -> bool:
    """Whether it names a video, a folder of frames or a folder that `analyze` wrote."""
    uri = storage.resolve(argument)
    return not storage.find(f"{uri}/run.json") and bool(storage.find(f"{uri}/metrics.csv") or source_at(uri))


def compare_rollouts(old: str, new: str, flags: Mapping[str, Any]) -> None:
    """Prints two rollouts side by side. `flags` are those of `analyze`; `out` keeps the reports."""
    from wmscore.analyze.compare import compare

    for argument in (old, new):
        if not is_rollout(argument):
            raise Refused(f"expected two videos or `analyze` folders, and {argument} is neither")
    settings = RolloutSettings.checked({**flags, "out": flags.get("out") or "."})
    click.echo(compare(old, new, settings, keep=bool(flags.get("out"))), nl=False)
