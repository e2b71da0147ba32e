"""What the report's script works from. It chooses, sorts and draws; every figure and verdict is made here."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmscore.report import curves
from wmscore.report.explanations import BASELINES, explanation
from wmscore.report.leaderboard import Leaderboard
from wmscore.report.race import dropped_in
from wmscore.report.short_names import short_names
from wmscore.results.model import Tables
from wmscore.results.scores import Score
from wmscore.results.wording import decimals
from wmscore.schema import FROZEN

# The later ones are extras as a rule, and give way to the verdicts.
_FIRST_VIDEOS = 16
_VERDICTS = ["", "better", "worse", "tied", "too few"]
_FIGURES = ("difference", "ci_low", "ci_high", "p_value")
# One pair on one score, as templates/data.js reads it.
_PAIR = np.dtype([*((name, "<f4") for name in _FIGURES), ("n", "<u4"), ("verdict", "u1")])


def as_json(value: object) -> str:
    """Safe inside a script element, whatever its text holds."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


class PageData:
    def __init__(self, results: Tables, board: Leaderboard, first: Sequence[Score]) -> None:
        """The `first` scores are drawn at once, and are the last to be left out of a file that is full."""
        self._results, self._board, self._first = results, board, first
        self._scores = list(dict.fromkeys([*first, *board.main_scores, *board.scores]))
        # The order of the rows in every packed array.
        self.rows = [*results.run["verdict"]["order"], *BASELINES]
        self._names = [*results.run["verdict"]["order"], *dropped_in(results)]
        self.short_names = short_names(self._names)
        self.horizons = curves.by_segment(results, self.rows) | curves.horizons(results, self.rows)

    def essentials(self) -> dict[str, Any]:
        results, verdict = self._results, self._results.run["verdict"]
        out = {name for step in verdict["steps"] for name in step["dropped"]}
        names, axis = self._names, curves.training_axis(self._names)
        return {
            "rows": self.rows,
            "checkpoints": names,
            "scored": verdict["order"],
            "ranks": list(verdict["ranks"].items()),
            "contenders": [name for name in verdict["order"] if name in verdict["ranks"] and name not in out],
            "copies": verdict["copies"],
            "baselines": list(BASELINES.items()),
            "frozen": FROZEN if any(row.checkpoint == FROZEN for row in self._board.rows) else None,
            "rivals": self._board.rivals,
            "shortNames": [*self.short_names.items(), *short_names([run for run, _ in axis["runs"]]).items()],
            "rankBy": verdict["rank_by"],
            "verdicts": _VERDICTS,
            "scores": [self._described(score) for score in self._scores],
            "horizons": list(self.horizons),
            "segmented": sorted({row["metric"] for row in results.run.get("horizon", ())}),
            "hasVideos": len(results.sources) > 0 or any(each["video"] for each in results.exhibits["clips"]),
            **axis,
        }

    def _described(self, score: Score) -> dict[str, Any]:
        return {
            "name": score.name,
            "heading": self._board.heading(score),
            "about": explanation(score),
            "sign": score.sign,
            "kind": score.kind,
            "perClip": score.per_clip,
            "decimals": decimals(self._results.overall_values[score.name]),
            "first": score in self._first,
            "main": score in self._first or score in self._board.main_scores,
        }

    def parts(self) -> Iterator[tuple[str, Any]]:
        """The rest by name, in the order in which it gets room in the file."""
        results, clips = self._results, self._results.exhibits["clips"]
        for score in self._scores:
            yield f"points {score.name}", curves.points(results, self._board, score)
        yield "exhibits", [{**each, "video": None} for each in clips]
        yield "samples", list(dict.fromkeys(results.terms["sample"].to_pylist()))
        yield from self._comparisons(self._first)
        yield from self._clips(self._first)
        for name, horizon in self.horizons.items():
            yield f"horizon {name}", [horizon.frames.tolist(), _packed(horizon.means.astype("<f4"))]
        videos = [(f"video {i}", each["video"]) for i, each in enumerate(clips) if each["video"]]
        yield from videos[:_FIRST_VIDEOS]
        paths = results.exhibits["paths"]
        yield "paths", [{**path, "recovered": list(path["recovered"].items())} for path in paths]
        yield from self._comparisons(self._scores[len(self._first) :])
        yield from videos[_FIRST_VIDEOS:]
        yield from self._clips(self._scores[len(self._first) :])

    def _comparisons(self, scores: Sequence[Score]) -> Iterator[tuple[str, str]]:
        return ((f"pairs {s.name}", _packed(self._pairs(s))) for s in scores if s.better)

    def _clips(self, scores: Sequence[Score]) -> Iterator[tuple[str, str]]:
        return ((f"clips {s.name}", _packed(self._clip_values(s))) for s in scores if s.per_clip)

    def _positions(self, names: pa.ChunkedArray) -> np.ndarray:
        return pc.index_in(names, pa.array(self.rows, pa.string())).to_numpy()

    def _pairs(self, score: Score) -> np.ndarray:
        """The comparisons of row a with each row b before it, at a (a − 1) / 2 + b."""
        table = self._results.comparisons_by_score[score.name]
        a, b = self._positions(table["a"]), self._positions(table["b"])
        columns: Mapping[str, Any] = {
            **{name: table[name] for name in (*_FIGURES, "n")},
            "verdict": pc.index_in(table["verdict"], pa.array(_VERDICTS)),
        }
        packed = np.zeros(len(self.rows) * (len(self.rows) - 1) // 2, _PAIR)
        for name, column in columns.items():
            packed[name][(a * (a - 1) // 2 + b)[a > b]] = column.to_numpy()[a > b]
        return packed

    def _clip_values(self, score: Score) -> np.ndarray:
        """(rows, samples). The terms list the same samples for every checkpoint."""
        terms = self._results.terms
        count = len(pc.unique(terms["sample"]))
        values = np.full((len(self.rows), count), np.nan, "<f4")
        if count:
            values[self._positions(terms["checkpoint"][::count])] = (
                terms[score.name].to_numpy().reshape(-1, count)
            )
        return values
