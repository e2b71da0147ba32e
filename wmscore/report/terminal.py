"""The verdict and the short table on standard output."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wmscore.report.explanations import BASELINES, explanation
from wmscore.report.leaderboard import Cell, leaderboard, leaders_line
from wmscore.report.race import race_line
from wmscore.report.short_table import short_columns
from wmscore.results.model import Tables
from wmscore.results.wording import printable

_GAP = 2
_MARKS = {"lead": "*", "tie": "="}
# Where the output is a log, and has no width of its own.
_LOG_WIDTH = 160

# A heading, then a cell for each row.
Column = Sequence[Text]


def plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor control codes take effect."""
    return Text(printable(text), style)


def print_columns(fixed: Sequence[Column], others: Sequence[Column] = ()) -> None:
    """Prints a table, in several parts if it is too wide. Every part repeats the fixed columns."""
    console = Console()
    room = (console.width if console.is_terminal else _LOG_WIDTH) - _width(fixed)
    for part in _parts(others, room):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for heading, *_ in (*fixed, *part):
            table.add_column(heading, no_wrap=True)
        for cells in zip(*(column[1:] for column in (*fixed, *part)), strict=True):
            table.add_row(*cells)
        console.width = max(console.width, _width([*fixed, *part]))
        console.print(table)
        console.print()


def _width(columns: Sequence[Column]) -> int:
    return sum(
        max(line.cell_len for text in column for line in text.split(allow_blank=True)) + _GAP
        for column in columns
    )


def _parts(columns: Sequence[Column], room: int) -> Iterator[list[Column]]:
    part: list[Column] = []
    for column in columns:
        if part and _width([*part, column]) > room:
            yield part
            part = []
        part.append(column)
    yield part


def styled(cell: Cell) -> Text:
    mark = _MARKS.get(cell.mark, " ")
    note = (f"\n{cell.note}" * bool(cell.note), "red")
    return Text.assemble((cell.text, "bold" * bool(cell.mark)), mark, " ", (cell.details, "dim"), note)


def _lines(texts: Iterable[str], style: str = "") -> Text:
    return Text("\n").join(plain(text, style) for text in texts)


def show(results: Tables) -> None:
    board, verdict, console = leaderboard(results), results.run["verdict"], Console(soft_wrap=True)
    if columns := short_columns(results, board):
        rows, has_titles = board.rows, any(column.title for column in columns)
        fixed = [
            [plain("#"), *(plain(str(row.rank or "")) for row in rows)],
            [
                plain("checkpoint"),
                *(plain(r.checkpoint, "italic" * (r.checkpoint in BASELINES)) for r in rows),
            ],
        ]
        flags = [plain("flags"), *(_lines(row.flags, "yellow") for row in rows)]
        others = [
            *[flags] * any(row.flags for row in rows),
            [plain("n"), *(plain(str(row.n)) for row in rows)],
            *(
                [_lines([c.title] * has_titles + [board.heading(c.score)]), *map(styled, c.cells)]
                for c in columns
            ),
        ]
        print_columns(fixed, others)
        console.print(plain(board.legend(marks=(_MARKS["lead"], _MARKS["tie"])), "dim"))
        explained = [explanation(column.score) for column in columns]
        explained += [BASELINES[row.checkpoint] for row in rows if row.checkpoint in BASELINES]
        console.print(_lines(explained, "dim"), end="\n\n")
    if race := race_line(results):
        console.print(plain(race))
    # The answer comes last, so that a hundred rows do not scroll it away.
    console.print(plain(verdict["answer"], "bold"))
    if leaders := leaders_line(results):
        console.print(plain(leaders))
    for finding in verdict["findings"]:
        console.print(plain(f"- {finding}"))
