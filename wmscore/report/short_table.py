"""The leaderboard at a glance, for the report's first screen and the terminal: a column for each aspect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wmscore.report.explanations import ASPECTS
from wmscore.report.leaderboard import Cell, Leaderboard
from wmscore.results.model import Tables
from wmscore.results.scores import Score

# With fewer aspects than this, other metrics fill the table.
_FILLED_TO = 5


@dataclass(frozen=True)
class BoardColumn:
    title: str
    score: Score
    # For each row of the leaderboard.
    cells: Sequence[Cell]


def column_of(board: Leaderboard, score: Score, title: str = "") -> BoardColumn:
    return BoardColumn(title, score, [row.cells[score.name] for row in board.rows])


def short_columns(results: Tables, board: Leaderboard) -> list[BoardColumn]:
    dropped = {step["score"]: step["dropped"] for step in results.run["verdict"]["steps"]}
    own = [row for row in board.rows if row.checkpoint in results.run["checkpoints"]]
    measured = [s for s in board.scores if any(row.value(s) is not None for row in own)]

    def failures(score: Score) -> float:
        return sum(row.value(score) or 0 for row in own) if _is_failure_rate(score) else 0

    def weight(score: Score) -> tuple[bool, int, float]:
        return score.name == board.rank_by, len(dropped.get(score.name, ())), failures(score)

    columns = []
    for aspect, title in ASPECTS.items():
        if scores := [score for score in measured if score.aspect == aspect]:
            column = column_of(board, max(scores, key=weight), title)
            cells = []
            for row, cell in zip(board.rows, column.cells, strict=True):
                # A good figure in the column must not hide a failure on another score of its aspect.
                worse = [
                    f"{score.name} {row.cells[score.name].text}"
                    for score in scores
                    if score != column.score
                    and (
                        row.checkpoint in dropped.get(score.name, ())
                        or (
                            _is_failure_rate(score)
                            and (row.value(score) or 0) > (row.value(column.score) or 0)
                        )
                    )
                ]
                cells.append(replace(cell, note=", ".join(worse)))
            columns.append(replace(column, cells=cells))
    for score in sorted(measured, key=lambda score: (score.name != board.rank_by, not score.better)):
        shown = [column.score for column in columns]
        is_new = score.metric not in {each.metric for each in shown} and len(columns) < _FILLED_TO
        if is_new or (score.name == board.rank_by and score not in shown):
            columns.append(column_of(board, score))
    return columns


def _is_failure_rate(score: Score) -> bool:
    return score.aspect == "intact" and score.kind in ("rate", "share") and score.better == "lower"
