"""The leaderboard as a table for a paper."""

import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from wmscore.errors import Refused, unknown
from wmscore.report.captions import basis
from wmscore.report.escaping import to_csv
from wmscore.report.grids import Grid
from wmscore.report.leaderboard import Cell, Leaderboard, leaderboard
from wmscore.report.pages import templates
from wmscore.results.combine import Entry, combine
from wmscore.results.model import Tables
from wmscore.results.scores import Score
from wmscore.results.wording import listed
from wmscore.schema import BASELINES


def paper_table(folders: Mapping[str, Tables], form: str, metrics: Sequence[str], intervals: bool) -> str:
    """`form` is latex, markdown or csv. Without `metrics`, the table has each metric's main scores."""
    results = next(iter(folders.values())) if len(folders) == 1 else _together(folders)
    board = leaderboard(results)
    scores = _chosen(board, metrics) or board.main_scores
    if form == "csv":
        return _csv(board, scores)
    rows = [
        [
            Cell(row.checkpoint),
            Cell(str(row.n)),
            *(row.cells[s.name] if intervals else replace(row.cells[s.name], interval="") for s in scores),
        ]
        for row in board.rows
    ]
    grid = Grid(
        "",
        ["checkpoint", "N", *map(board.heading, scores)],
        rows,
        _caption(results, board, scores, intervals),
    )
    return templates().get_template("table.tex" if form == "latex" else "table.md").render(grid=grid)


def _together(folders: Mapping[str, Tables]) -> Tables:
    levels = {results.run["verdict"]["confidence"] for results in folders.values()}
    if len(levels) > 1:
        raise Refused(
            "the folders' intervals have different levels; run each again with the same --confidence"
        )
    entries = [
        Entry(folder, name) for folder, results in folders.items() for name in results.run["checkpoints"]
    ]
    repeats = Counter(entry.checkpoint for entry in entries)
    short = len({posixpath.basename(folder) for folder in folders}) == len(folders)
    named = {
        name if repeats[name] == 1 else f"{posixpath.basename(folder) if short else folder}/{name}": Entry(
            folder, name
        )
        for folder, name in entries
    }
    fullest = max(folders, key=lambda folder: folders[folder].run["verdict"]["samples"])
    return combine(folders, named | {name: Entry(fullest, name) for name in BASELINES}).tables


def _chosen(board: Leaderboard, names: Sequence[str]) -> list[Score]:
    chosen = []
    for name in names:
        named = [s for s in board.scores if s.name == name] or [s for s in board.scores if s.metric == name]
        if not named:
            raise unknown("score", name, (score.name for score in board.scores))
        chosen += named
    return list(dict.fromkeys(chosen))


def _csv(board: Leaderboard, scores: Sequence[Score]) -> str:
    fields = ("value", "ci_low", "ci_high", "n")
    header = [
        score.name + suffix for score in scores for suffix in ("", "_ci_low", "_ci_high", "_n", "_best")
    ]
    rows = [
        [
            row.checkpoint,
            row.rank,
            *(
                x
                for s in scores
                for x in (*map(row.cells[s.name].figure.get, fields), row.cells[s.name].leading)
            ),
        ]
        for row in board.rows
    ]
    return to_csv(["checkpoint", "rank", *header], rows)


def _caption(results: Tables, board: Leaderboard, scores: Sequence[Score], intervals: bool) -> str:
    run, verdict = results.run, results.run["verdict"]
    sentences = [basis(results), *filter(None, [board.legend(intervals)])]
    short = [
        r.checkpoint
        for r in board.rows
        if any(r.cells[s.name].figure.get("complete") is False for s in scores)
    ]
    if short:
        sentences.append(f"Not ranked where samples are lacking: {listed(short)}.")
    if verdict["copies"]:
        sentences.append(f"Identical to the reference, so not ranked: {listed(verdict['copies'])}.")
    variants = (
        f"{name}: {run['metrics'][name]['variant']}" for name in dict.fromkeys(s.metric for s in scores)
    )
    return " ".join([*sentences, "; ".join(variants) + "."])
