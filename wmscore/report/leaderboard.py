"""The leaderboard as rows of text, for the terminal, the report and papers."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from wmscore.results.model import Tables, where
from wmscore.results.scores import Score
from wmscore.results.wording import ARROWS, listed
from wmscore.schema import BASELINES

NO_VALUE = "–"
# Metrics such as drift have a dozen scores; the first few are the telling ones.
_MAIN_SCORES_PER_METRIC = 3


@dataclass(frozen=True)
class Cell:
    text: str = ""
    # Such as "±0.012", or "[0%, 14%]" where the interval is lopsided.
    interval: str = ""
    # Such as "n=21", where that is not the row's.
    count: str = ""
    # The best of its column, or tied with it.
    leading: bool = False
    # Its row of the summary; empty for plain text, and where a score does not apply.
    figure: Mapping[str, Any] = field(default_factory=dict)
    # Of a leading cell: "lead" where it is ahead of all others, or else "tie"; none where all are equal.
    mark: str = ""
    # What the figure alone would hide.
    note: str = ""

    @property
    def details(self) -> str:
        return " ".join(filter(None, (self.interval, self.count)))


@dataclass(frozen=True)
class Row:
    checkpoint: str
    rank: int | None
    n: int
    flags: Sequence[str]
    cells: Mapping[str, Cell]

    def value(self, score: Score) -> float | None:
        return self.cells[score.name].figure.get("value")


@dataclass(frozen=True)
class Leaderboard:
    scores: Sequence[Score]
    rows: Sequence[Row]
    not_canonical: frozenset[str]
    rank_by: str | None
    confidence: float
    # Whom a lead is over.
    rivals: str

    def heading(self, score: Score) -> str:
        return score.name + "†" * (score.name in self.not_canonical) + ARROWS[score.better]

    @cached_property
    def main_scores(self) -> list[Score]:
        by_metric = defaultdict(list)
        for score in self.scores:
            if any(row.value(score) is not None for row in self.rows):
                by_metric[score.metric].append(score)
        main = set()
        for scores in by_metric.values():
            main.update([score for score in scores if score.better][:_MAIN_SCORES_PER_METRIC])
            # Motion and the like stand beside the smoothness scores, which a frozen video wins.
            main.update([score for score in scores if not score.better][:1])
        main.update(score for score in self.scores if score.name == self.rank_by)
        return [score for score in self.scores if score in main]

    def legend(self, intervals: bool = True, marks: tuple[str, str] | None = None) -> str:
        """`marks` are the signs of a lead and of a tie, where bold does not stand for both."""
        level, cells = f"{100 * self.confidence:g}%", [c for row in self.rows for c in row.cells.values()]
        meaning = (
            f"{marks[0]} ahead of {self.rivals} at {level} confidence; {marks[1]} the best and its ties."
            if marks
            else f"Bold: the best, and those tied with it at {level} confidence."
        )
        sentences = {
            f"Intervals: {level}, over episodes.": intervals and any(cell.interval for cell in cells),
            meaning: any(cell.mark if marks else cell.leading for cell in cells),
            "†: not the canonical weights.": self.not_canonical,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)


def leaderboard(results: Tables) -> Leaderboard:
    verdict = results.run["verdict"]
    figures: dict[str, dict[str, Any]] = defaultdict(dict)
    for figure in where(results.summary, level="overall").to_pylist():
        figures[figure["metric"]][figure["checkpoint"]] = figure
    # Those that decided come first.
    deciding = [s["score"] for s in verdict["steps"] if s["dropped"] or s["aspect"] != "intact"]
    deciding.append(verdict["rank_by"])
    scores = sorted(results.scores.values(), key=lambda score: [*deciding, score.name].index(score.name))
    names = [*verdict["order"], *(name for name in BASELINES if any(name in f for f in figures.values()))]
    counts = {name: max((f[name]["n"] for f in figures.values() if name in f), default=0) for name in names}
    columns = {score.name: _column(results, score, figures[score.name], counts) for score in scores}
    rows = [
        Row(
            name,
            rank=verdict["ranks"].get(name),
            n=counts[name],
            flags=verdict["flags"].get(name, []),
            cells={score: column.get(name, Cell()) for score, column in columns.items()},
        )
        for name in names
    ]
    marked = frozenset(
        name for name, column in figures.items() for f in column.values() if not f["canonical"]
    )
    rivals = "the other finalists" if "race" in results.run else "all others"
    return Leaderboard(scores, rows, marked, verdict["rank_by"], verdict["confidence"], rivals)


def _leading(results: Tables, score: Score, figures: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The best and its ties, with their marks. None where the episodes are too few to tell."""
    verdict = results.run["verdict"]
    ranks = {name: figure["rank"] for name, figure in figures.items() if figure["rank"]}

    def verdicts_against(checkpoint: str | None) -> dict[str, str]:
        rows = where(results.comparisons_by_score[score.name], b=checkpoint).to_pylist()
        return {row["a"]: row["verdict"] for row in rows if row["a"] in ranks}

    against_best = verdicts_against(min(ranks, key=ranks.__getitem__, default=None))
    if "too few" in against_best.values() or not against_best:
        return {}
    # The recommended checkpoint has no rank in a column where it is incomplete.
    beaten = {name for name, found in verdicts_against(verdict["best"]).items() if found == "worse"}
    leading = {name for name, rank in ranks.items() if rank == 1 or against_best.get(name) == "tied"}
    mark = "lead" if len(leading) == 1 else "tie" if len({figures[n]["value"] for n in ranks}) > 1 else ""
    return dict.fromkeys(leading - beaten - set(verdict["too_still"].get(score.name, ())), mark)


def _column(
    results: Tables, score: Score, figures: Mapping[str, Mapping[str, Any]], counts: Mapping[str, int]
) -> dict[str, Cell]:
    leading = _leading(results, score, figures)
    show = results.formats[score.name]
    return {
        name: replace(
            figure_cell(figure, show, usual_n=counts[name]),
            leading=name in leading,
            mark=leading.get(name, ""),
        )
        for name, figure in figures.items()
    }


def leaders_line(results: Tables) -> str:
    """The leader of each aspect, where there is a choice of checkpoints and of aspects."""
    verdict = results.run["verdict"]
    parts = []
    for found in verdict["aspects"]:
        names = "all alike" if len(found["leaders"]) == len(verdict["ranks"]) else listed(found["leaders"], 2)
        values = ", ".join(f"{score} {value}" for score, value in found["values"].items())
        ties = f", tied with {listed(found['tied'], 2)}" if found["tied"] else ""
        parts.append(f"{found['aspect'].capitalize()}: {names} ({values}){ties}.")
    return f"Leaders by aspect. {' '.join(parts)}" if len(parts) > 1 and len(verdict["ranks"]) > 1 else ""


def figure_cell(
    figure: Mapping[str, Any],
    show: Callable[[float], str],
    *,
    usual_n: int | None = None,
) -> Cell:
    value, low, high = figure["value"], figure["ci_low"], figure["ci_high"]
    if value is None:
        return Cell(NO_VALUE, figure=figure)
    interval = ""
    if low is not None:
        even = math.isclose(value - low, high - value, rel_tol=1e-3, abs_tol=1e-12)
        interval = f"±{show(high - value)}" if even else f"[{show(low)}, {show(high)}]"
    count = f"n={figure['n']}" if usual_n not in (None, figure["n"]) else ""
    return Cell(show(value), interval, count, figure=figure)


def difference_cell(comparison: Mapping[str, Any], show: Callable[[float], str]) -> Cell:
    """The cell for a row of the comparisons."""
    cell = figure_cell({**comparison, "value": comparison["difference"]}, show)
    return replace(cell, text="+" + cell.text) if (comparison["difference"] or 0) > 0 else cell
