"""What a race adds to the report: the checkpoints that it dropped, with when and why."""

from collections.abc import Mapping
from typing import Any

from wmscore.report.grids import Grid
from wmscore.report.leaderboard import NO_VALUE, Cell, Leaderboard, figure_cell
from wmscore.results.model import Tables
from wmscore.results.wording import counted, listed


def dropped_in(results: Tables) -> Mapping[str, Mapping[str, Any]]:
    """Empty unless these are the results of a race."""
    return results.run["race"]["dropped"] if "race" in results.run else {}


def when(left: Mapping[str, Any]) -> str:
    return f"after {counted(left['samples'], 'sample')} of {counted(left['episodes'], 'episode')}"


def estimate_cell(results: Tables, left: Mapping[str, Any], score: str) -> Cell:
    found = left["estimates"].get(score)
    if not found or found["value"] is None:
        return Cell(NO_VALUE, figure={"value": None})
    figure = {"value": found["value"], "ci_low": found["low"], "ci_high": found["high"], "n": left["samples"]}
    return figure_cell(figure, results.formats[score])


def race_line(results: Tables) -> str:
    if not (dropped := dropped_in(results)):
        return ""
    race = results.run["race"]
    looks = sorted({left["episodes"] for left in dropped.values()})
    counts = [sum(left["episodes"] == episodes for left in dropped.values()) for episodes in looks]
    parts = [f"{count} after {episodes}" for count, episodes in zip(counts, looks, strict=True)]
    return (
        f"The race dropped {len(dropped)} of {counted(len(race['checkpoints']), 'checkpoint')}: "
        f"{listed(parts, len(parts))} episodes. It scored {race['clips']:,} of {race['of_clips']:,} clips."
    )


def race_grid(results: Tables, board: Leaderboard) -> Grid | None:
    """Those that lasted longest come first."""
    if not (dropped := dropped_in(results)):
        return None
    scores = [s for s in results.scores.values() if any(s.name in d["estimates"] for d in dropped.values())]
    names = sorted(dropped, key=lambda name: -dropped[name]["episodes"])
    rows = [
        [
            Cell(name),
            Cell(str(left["episodes"])),
            Cell(str(left["samples"])),
            *(estimate_cell(results, left, score.name) for score in scores),
            Cell(left["reason"]),
        ]
        for name, left in ((name, dropped[name]) for name in names)
    ]
    headings = ["checkpoint", "after episodes", "samples", *(board.heading(s) for s in scores), "why"]
    remark = "A figure from fewer than all episodes is partial: an estimate, which is not for publication."
    signs = [0, 1, 1, *(score.sign for score in scores), 0]
    return Grid("", headings, rows, remark, signs, [[name] for name in names])
