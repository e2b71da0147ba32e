"""The commands that read finished results: report, table and compare."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from wmscore import storage
from wmscore.cli import rollouts
from wmscore.cli.flags import Command
from wmscore.errors import Refused

if TYPE_CHECKING:
    from wmscore.report.folder import Results

REGRESSION_EXIT_CODE = 4


def _read(*uris: str) -> dict[str, Results]:
    """The results in each output folder, by its full URI."""
    from wmscore.report.folder import load

    found = {uri: load(uri) for uri in map(storage.resolve, uris)}
    if len(found) < len(uris):
        raise Refused("expected different output folders, got one twice")
    return found


def _names(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


@click.command()
@click.argument("out")
def report(out: str) -> None:
    """Rebuild report.html and report.md from the output folder OUT, and print the leaderboard."""
    from wmscore.report import terminal
    from wmscore.report.folder import rebuild_report

    uri = storage.resolve(out)
    terminal.show(rebuild_report(uri))
    click.echo(f"Report: {uri}/report.html", err=True)


@click.command()
@click.argument("out", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "latex", "csv"], case_sensitive=False),
    default="markdown",
    show_default=True,
)
@click.option(
    "--metrics", default="", callback=_names, help="The columns, comma-separated. Default: the main ones."
)
@click.option("--intervals/--no-intervals", default=True, help="Whether Markdown and LaTeX show intervals.")
def table(out: tuple[str, ...], form: str, metrics: list[str], intervals: bool) -> None:
    """Print the leaderboard of one or more output folders as a table for a paper."""
    from wmscore.report.paper import paper_table

    click.echo(paper_table(_read(*out), form, metrics, intervals), nl=False)


@click.command(cls=Command)
@click.argument("old")
@click.argument("new")
@click.option("--out", metavar="URI", help="The output folder in which OLD and NEW are checkpoints.")
@click.option("--old-checkpoint", metavar="NAME", help="The checkpoint to take from the folder OLD.")
@click.option("--new-checkpoint", metavar="NAME", help="The checkpoint to take from the folder NEW.")
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help=f"Exit with {REGRESSION_EXIT_CODE} if NEW is significantly worse than OLD, "
    "or lacks samples that OLD has.",
)
@click.option(
    "--metrics",
    default="",
    callback=_names,
    help="The scores that --fail-on-regression watches, comma-separated. "
    "Default: those of the recommendation, in turn. For rollouts: the diagnostics to run.",
)
@click.option(
    "--output",
    metavar="DIR",
    help="For rollouts: where to keep both reports. The flags below are for rollouts too.",
)
@rollouts.rollout_flags(without=("metrics",))
def compare(
    old: str,
    new: str,
    out: str | None,
    old_checkpoint: str | None,
    new_checkpoint: str | None,
    fail_on_regression: bool,
    metrics: list[str],
    **flags: Any,
) -> int:
    """Say whether NEW is better or worse than OLD.

    OLD and NEW are two output folders or, with --out, two checkpoints of one. Between folders,
    checkpoints of the same name are compared; where there are none, the best of each.

    They may also be two rollouts, as videos or as folders that `analyze` wrote.
    """
    single = out is None and (rollouts.is_rollout(old) or rollouts.is_rollout(new))
    if (single or out) and (old_checkpoint or new_checkpoint):
        raise Refused("--old-checkpoint and --new-checkpoint choose from two output folders")
    if single:
        if fail_on_regression:
            raise Refused("one rollout a side cannot show a significant regression; score a sweep instead")
        flags["out"] = flags.pop("output")
        rollouts.compare_rollouts(old, new, {**flags, "metrics": metrics or None})
        return 0
    if given := next((name for name, value in flags.items() if value is not None), None):
        raise Refused(f"--{given.replace('_', '-')} applies to rollouts, and these are a sweep's results")
    if metrics and not fail_on_regression:
        raise Refused("--metrics names the scores that --fail-on-regression watches; add that flag")

    from wmscore.report import comparison
    from wmscore.results.wording import printable

    if out is None:
        compared = comparison.across(_read(old, new), old_checkpoint, new_checkpoint)
    else:
        (results,) = _read(out).values()
        compared = comparison.within(results, old, new)
    compared.show()
    regressions = list(compared.regressions(metrics)) if fail_on_regression else []
    for regression in regressions:
        click.echo(f"Regression: {printable(regression)}.", err=True)
    return REGRESSION_EXIT_CODE if regressions else 0
