"""A new checkpoint against an old one, within one output folder or across two, and the gate for CI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from wmscore.errors import Refused, unknown
from wmscore.report.grids import p_text
from wmscore.report.leaderboard import Cell, difference_cell, leaderboard
from wmscore.report.race import dropped_in, when
from wmscore.report.terminal import plain, print_columns, styled
from wmscore.results.combine import Entry, combine
from wmscore.results.comparisons import Pair
from wmscore.results.model import Tables, where
from wmscore.results.options import named_scores
from wmscore.results.recommendation import Recommender

_COLOURS = {"better": "green", "worse": "red"}


@dataclass(frozen=True)
class Comparison:
    results: Tables
    # Each is (new, old).
    pairs: Sequence[Pair]
    recommender: Recommender

    def show(self) -> None:
        board = leaderboard(self.results)
        cells = {row.checkpoint: row.cells for row in board.rows}
        for new, old in self.pairs:
            found = {row["metric"]: row for row in where(self.results.comparisons, a=new, b=old).to_pylist()}
            lines = [list(map(plain, ("score", old, new, "difference", "n", "p", "verdict")))]
            for score in (score for score in board.scores if score.better):
                sides = [cells[name][score.name] for name in (old, new)]
                line = [plain(board.heading(score)), *(styled(Cell(c.text, count=c.count)) for c in sides)]
                if row := found.get(score.name):
                    line += [
                        styled(difference_cell(row, self.results.formats[score.name])),
                        plain(str(row["n"])),
                        plain(p_text(row["p_value"])),
                    ]
                    line.append(plain(row["verdict"], _COLOURS.get(row["verdict"], "")))
                else:
                    line += map(plain, ("", "", "", "not on the same samples"))
                lines.append(line)
            print_columns(list(zip(*lines, strict=True)))

    def regressions(self, metrics: Sequence[str]) -> Iterator[str]:
        """Why the gate fails, if it does. By default it takes the steps of the recommendation."""
        scores = list(self.results.scores.values())
        names = metrics or filter(None, [self.results.run["verdict"]["rank_by"]])
        watched = [score.name for name in names for score in named_scores(name, scores)]
        if not watched:
            raise Refused("there is no score with a direction to watch")
        for new, old in self.pairs:
            if new in self.results.run["verdict"]["copies"]:
                yield f"{new} is identical to the reference"
            step = None if metrics else self.recommender.first_difference(old, new)
            if step and new in step.dropped:
                score, shown = step.matrix.score.name, step.matrix.shown
                yield f"{new} is behind {old} on {score}: {shown(new)} against {shown(old)}"
                continue
            for score in watched:
                yield from self._regression(new, old, score, excused=bool(step and not step.untested))

    def _regression(self, new: str, old: str, score: str, excused: bool) -> Iterator[str]:
        """It is `excused` for a worse score where it is ahead on an aspect that comes first."""
        rows = where(self.results.comparisons, a=new, b=old, metric=score).to_pylist()
        verdict, shared = (rows[0]["verdict"], rows[0]["n"]) if rows else (None, 0)
        had, has = (
            where(self.results.summary, checkpoint=name, metric=score, level="overall").to_pylist()[0]
            for name in (old, new)
        )
        if verdict == "worse" and not excused:
            yield f"{new} is significantly worse than {old} on {score}"
        elif not has["complete"] and (shared if rows else has["n"]) < had["n"]:
            yield f"{new} lacks {score} for samples on which {old} has it"
        elif verdict in (None, "too few"):
            # A gate that cannot fail must not pass.
            cause = (
                "too few episodes for any difference to show"
                if rows
                else "not the same samples on both sides"
            )
            raise Refused(f"cannot tell whether {new} regressed on {score}: {cause}")


def _checkpoint(results: Tables, name: str) -> str:
    if left := dropped_in(results).get(name):
        raise Refused(
            f"the race dropped {name} {when(left)}, so it has no figures to compare. {left['reason']} "
            "Score it without --race"
        )
    if name not in results.run["checkpoints"]:
        raise unknown("checkpoint", name, results.run["checkpoints"])
    return name


def within(results: Tables, old: str, new: str) -> Comparison:
    """Two checkpoints of one sweep, with the verdicts that its report gives."""
    if old == new:
        raise Refused(f"expected two different checkpoints, got {old} twice")
    pair = _checkpoint(results, new), _checkpoint(results, old)
    entries = {name: Entry("", name) for name in results.run["checkpoints"]}
    return Comparison(results, [pair], combine({"": results}, entries, [pair]).recommender)


def across(folders: Mapping[str, Tables], old_name: str | None, new_name: str | None) -> Comparison:
    """The named checkpoints of an old and a new folder; or else namesakes, or else each folder's leader."""
    (old_folder, old), (new_folder, new) = folders.items()
    chosen = [(name, name) for name in new.run["checkpoints"] if name in old.run["checkpoints"]]
    if old_name or new_name or not chosen:
        sides = (new, new_name), (old, old_name)
        a, b = (_checkpoint(results, name or results.run["verdict"]["order"][0]) for results, name in sides)
        chosen = [(a, b)]
    entries = {f"new: {a}": Entry(new_folder, a) for a, _ in chosen}
    entries |= {f"old: {b}": Entry(old_folder, b) for _, b in chosen}
    pairs = [(f"new: {a}", f"old: {b}") for a, b in chosen]
    combined = combine({new_folder: new, old_folder: old}, entries, pairs)
    return Comparison(combined.tables, pairs, combined.recommender)
