"""The verdict and the leaderboard on standard output."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wmscore.report.leaderboard import Cell, leaderboard, leaders_line
from wmscore.results.model import Tables
from wmscore.results.wording import printable
from wmscore.schema import BASELINES

_GAP = 2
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
    return sum(max(text.cell_len for text in column) + _GAP for column in columns)


def _parts(columns: Sequence[Column], room: int) -> Iterator[list[Column]]:
    part: list[Column] = []
    for column in columns:
        if part and _width([*part, column]) > room:
            yield part
            part = []
        part.append(column)
    yield part


def styled(cell: Cell) -> Text:
    return Text.assemble(
        (cell.text, "bold" * cell.leading), "*" if cell.leading else " ", " ", (cell.details, "dim")
    )


def show(results: Tables) -> None:
    board, verdict, console = leaderboard(results), results.run["verdict"], Console(soft_wrap=True)
    if board.scores:
        rows = board.rows
        fixed = [
            [plain("#"), *(plain(str(row.rank or "")) for row in rows)],
            [
                plain("checkpoint"),
                *(plain(r.checkpoint, "italic" * (r.checkpoint in BASELINES)) for r in rows),
            ],
            [plain("n"), *(plain(str(row.n)) for row in rows)],
        ]
        scores = [
            [plain(board.heading(s)), *(styled(row.cells[s.name]) for row in rows)]
            for s in board.main_scores
            if s.kind != "kernel" or s.name == board.rank_by
        ]
        print_columns(fixed, scores)
        console.print(plain(board.legend(mark="*"), "dim"), end="\n\n")
    # The answer comes last, so that a hundred rows do not scroll it away.
    console.print(plain(verdict["answer"], "bold"))
    if leaders := leaders_line(results):
        console.print(plain(leaders))
    for finding in verdict["findings"]:
        console.print(plain(f"- {finding}"))
