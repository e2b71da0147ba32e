"""The report's tables as text, the same for HTML and Markdown."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmscore.report.explanations import explanation
from wmscore.report.leaderboard import Cell, Leaderboard, difference_cell, figure_cell
from wmscore.results.model import Tables, where
from wmscore.results.runs import predecessors, spread_over
from wmscore.results.scores import Score
from wmscore.results.wording import listed, member, number_format
from wmscore.schema import BASELINES

_MOST_ROWS = 40
_MOST_GROUPS = 24


@dataclass(frozen=True)
class Grid:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    remark: str = ""
    # For each column: 1 where the largest is the best, and so comes first when it is sorted.
    signs: Sequence[int] = ()
    # For each row, the checkpoints that it is about, so that it follows the reader's choice.
    owners: Sequence[Sequence[str]] = ()
    # Where all its figures are of one score.
    score: str = ""


def text_grid(
    title: str, headings: Sequence[str], rows: Sequence[Iterable[object]], remark: str = ""
) -> Grid:
    return Grid(title, headings, [[Cell(_text(value)) for value in row] for row in rows], remark)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_text(inner)}" for key, inner in value.items())
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def board_grid(board: Leaderboard, scores: Sequence[Score]) -> Grid:
    rows = [
        [
            Cell(row.checkpoint),
            Cell(str(row.rank or "")),
            Cell(str(row.n)),
            *(row.cells[score.name] for score in scores),
            Cell("; ".join(row.flags)),
        ]
        for row in board.rows
    ]
    return Grid("", ["checkpoint", "rank", "n", *map(board.heading, scores), "flags"], rows, board.legend())


def p_text(p_value: float | None) -> str:
    return "" if p_value is None else f"{p_value:.2g}"


def lead_grid(results: Tables, board: Leaderboard) -> Grid | None:
    """Each checkpoint against the leader and against the one before it."""
    order, name = results.run["verdict"]["order"], board.rank_by
    if name is None or len(order) < 2:
        return None
    before = predecessors(results.run["checkpoints"])
    show, sign = results.formats[name], results.scores[name].sign
    pairs = {(row["a"], row["b"]): row for row in results.comparisons_by_score[name].to_pylist()}

    def cells(a: str, b: str | None) -> list[Cell]:
        if row := pairs.get((a, b)):
            return [difference_cell(row, show), Cell(p_text(row["p_value"])), Cell(row["verdict"])]
        return [Cell()] * 3

    rows = [[Cell(a), *cells(a, order[0]), *cells(a, before.get(a))] for a in results.run["checkpoints"]]
    headings = [
        "checkpoint",
        f"against {order[0]}",
        "p",
        "verdict",
        f"against the {member(results.run)} before",
        "p",
        "verdict",
    ]
    remark = (
        f"Differences in {name} on the samples that both sides have. "
        "Intervals and p-values allow for every pair having been compared."
    )
    width = len(headings) if before else 4
    return Grid(
        "",
        headings[:width],
        [row[:width] for row in rows],
        remark,
        [0, sign, 0, 0, sign, 0, 0],
        [[row[0].text] for row in rows],
    )


def split_grids(results: Tables, board: Leaderboard, scores: Sequence[Score]) -> Iterator[Grid]:
    """A table for each score, with a column for each group of every level that has several."""
    for score in scores:
        columns: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        for figure in where(results.summary, metric=score.name).to_pylist():
            columns[figure["level"], figure["group"]][figure["checkpoint"]] = figure
        sizes = Counter(level for level, _ in columns)
        shown = [key for key in columns if sizes[key[0]] > 1]
        if not shown:
            continue
        remark = f"The first {_MOST_GROUPS} groups; summary.csv has all. " * (len(shown) > _MOST_GROUPS)
        show = number_format(score, (f["value"] for key in shown for f in columns[key].values()))
        names = [row.checkpoint for row in board.rows if row.cells[score.name].figure]
        headings, cells = ["checkpoint"], [[Cell(name) for name in names]]
        for level, group in shown[:_MOST_GROUPS]:
            figures = [columns[level, group][name] for name in names]
            n = max(figure["n"] for figure in figures)
            headings.append(f"{level} {group} (n={n}{', unstable' * figures[0]['unstable']})")
            cells.append([figure_cell(figure, show, usual_n=n) for figure in figures])
        remark += "Unstable: too few clips for a Fréchet distance." * any("unstable)" in h for h in headings)
        yield Grid(
            board.heading(score),
            headings,
            list(zip(*cells, strict=True)),
            remark,
            [0, *[score.sign] * len(shown)],
            [[name] for name in names],
            score.name,
        )


def horizon_grid(
    results: Tables, rows: Sequence[str], horizons: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> Grid | None:
    """One score at a few frames, for Markdown, which has no charts. Each horizon has these `rows`."""
    verdict = results.run["verdict"]
    name = next((name for name in (verdict["rank_by"], *horizons) if name in horizons), None)
    if name is None:
        return None
    frames, means = horizons[name]
    shown = list(dict.fromkeys(round(i * (len(frames) - 1) / 4) for i in range(5)))
    curves = {row: means[rows.index(row), shown] for row in (*spread_over(verdict["order"]), *BASELINES)}
    lines = [
        [row, *("" if np.isnan(value) else f"{value:.4g}" for value in curve)]
        for row, curve in curves.items()
        if not np.isnan(curve).all()
    ]
    return text_grid(
        f"{name} over the horizon", ["checkpoint", *(f"frame {frames[i]}" for i in shown)], lines
    )


def problem_grids(results: Tables) -> Iterator[Grid]:
    """Dropped, missing and failed samples, null scores and notes, each by reason."""
    table = results.samples.filter(pc.invert(pc.is_in(results.samples["checkpoint"], pa.array(BASELINES))))
    checkpoints, samples, status, reason, nulls, notes = (
        table[name].to_pylist() for name in ("checkpoint", "sample", "status", "reason", "nulls", "notes")
    )
    dropped = results.run["verdict"]["dropped"]
    failures = [f"{s}: {r}" if s != "ok" else None for s, r in zip(status, reason, strict=True)]
    # A clip without a collapse has no collapse_frame, and that is no problem.
    events = tuple(f"{score.name}: " for score in results.scores.values() if score.kind == "share")
    causes = {
        "Dropped for every checkpoint": [dropped.get(id) for id in samples],
        "Missing and failed": failures,
        "Scores without a value": nulls,
        "Notes on clips": notes,
    }
    for title, texts in causes.items():
        pairs = defaultdict(list)
        for checkpoint, id, text in zip(checkpoints, samples, texts, strict=True):
            if text and (id not in dropped or text is dropped[id]):
                for line in (line for line in text.splitlines() if not line.startswith(events)):
                    pairs[line].append((checkpoint, id))
        common = sorted(pairs.items(), key=lambda item: -len(item[1]))[:_MOST_ROWS]
        rows = [
            [line, len(found), *(listed(list(dict.fromkeys(side)), 3) for side in zip(*found, strict=True))]
            for line, found in common
        ]
        if rows:
            remark = f"The {_MOST_ROWS} most common; samples.parquet has all." * (len(pairs) > _MOST_ROWS)
            grid = text_grid(title, ["reason", "pairs", "checkpoints", "samples"], rows, remark)
            owners = [list(dict.fromkeys(name for name, _ in found)) for _, found in common]
            yield replace(grid, signs=[0, 1, 0, 0], owners=owners)


def provenance_grids(results: Tables) -> Iterator[Grid]:
    run = results.run
    scores = [[score.name, explanation(score)] for score in results.scores.values()]
    yield text_grid("Scores", ["score", "meaning"], scores)
    fields = ("variant", "version", "options", "dtype", "weights", "canonical")
    metrics = [[name, *(metric[field] for field in fields)] for name, metric in run["metrics"].items()]
    yield text_grid("Metrics and weights", ["metric", *fields], metrics)
    for key in ("protocol", "versions", "settings", "counts", "seconds"):
        rows = [row for row in run[key].items() if row[1] not in (None, [], {})]
        yield text_grid(key.capitalize(), ["name", "value"], rows)
