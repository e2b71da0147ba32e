"""The `wmscore` command. A subcommand's module is imported only when it is used."""

import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from wmscore import __version__
from wmscore.errors import BadInput, Refused, WmscoreError, unknown

# By name: the module in wmscore.cli, and the line for --help.
_COMMANDS = {
    "run": ("run", "Score a sweep of checkpoints."),
    "check": ("check", "Find what would spoil a sweep, without running it."),
    "demo": ("demo", "Render a small benchmark with known faults, and score it."),
    "report": ("results", "Rebuild the report of an output folder."),
    "view": ("view", "Serve the report with every clip playable."),
    "table": ("results", "Print a table for a paper."),
    "compare": ("results", "Compare two checkpoints, output folders or rollouts."),
    "analyze": ("rollouts", "Diagnose one rollout."),
    "batch": ("rollouts", "Diagnose many rollouts."),
    "probe": ("probe", "Score saved features, latents or episode logs."),
    "curate": ("curate", "Build a benchmark from a pool of robot clips."),
    "weights": ("weights", "Download and verify the networks' weights."),
    "benchmark": ("benchmark", "Download a benchmark."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise unknown("command", cmd_name, _COMMANDS)
        return pkgutil.resolve_name(f"wmscore.cli.{_COMMANDS[cmd_name][0]}:{cmd_name}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="wmscore")
def wmscore() -> None:
    """Scores video world models: which checkpoint is best, whether its lead is real, and how it fails."""


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"wmscore: {' '.join(message.splitlines())}", err=True)
    sys.exit(code)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with the command's own code, with 2 for a refusal, or with 1 for anything else."""
    # `ray job stop` sends SIGTERM, which should end the run as tidily as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not os.access(Path(__file__).parents[1], os.W_OK):
        from wmscore.storage import cache_folder

        # Numba refuses to compile where it can write neither beside the code nor in the home folder.
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "numba"))
    # As under `python -m`, a metric may be a file in the working folder.
    sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        sys.exit(wmscore.main(arguments, prog_name="wmscore", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted. Finished records are kept; the same command goes on from there.", 1)
    except WmscoreError as error:
        _fail(str(error), 2 if isinstance(error, Refused | BadInput) else 1)
