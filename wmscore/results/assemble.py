"""From a scoresheet to its tables and its verdict."""

from collections.abc import Mapping
from dataclasses import asdict

from wmscore.results.comparisons import comparisons_table, unequal_sets
from wmscore.results.examples import examples
from wmscore.results.matrix import matrices, set_terms
from wmscore.results.model import Tables
from wmscore.results.options import VerdictOptions
from wmscore.results.reduce import Reduction
from wmscore.results.sample_tables import frames_table, samples_table, terms_table
from wmscore.results.scoresheet import Request, Scoresheet
from wmscore.results.summary import summary_table
from wmscore.results.verdict import Verdict, ranking_matrix, standing


class Standings:
    """Who leads decides which further reductions the comparisons need: its `requests`."""

    def __init__(self, sheet: Scoresheet, options: VerdictOptions) -> None:
        self._sheet, self._options, self._matrices = sheet, options, matrices(sheet)
        self._ranking = ranking_matrix(sheet, self._matrices.values(), options.rank_by)
        self._order = standing(self._ranking, sheet.checkpoints, sheet.copies)
        self._unequal = unequal_sets(sheet, self._matrices.values(), self._order[0])
        self.requests = list(dict.fromkeys(request for sides in self._unequal.values() for request in sides))

    def tables(self, reductions: Mapping[Request, Reduction]) -> Tables:
        sheet, options, found = self._sheet, self._options, self._matrices
        differences = {}
        for (score, pair), sides in self._unequal.items():
            first, second = (set_terms(reductions[request], score, sheet) for request in sides)
            differences[score, pair] = first[0] - second[0], first[1] - second[1]
        comparisons = comparisons_table(found.values(), sheet.episodes, options, differences)
        return Tables(
            samples=samples_table(sheet, found),
            frames=frames_table(sheet),
            summary=summary_table(sheet, found.values(), options.confidence),
            comparisons=comparisons,
            terms=terms_table(sheet, found),
            exhibits=examples(sheet, found.values(), self._ranking, self._order),
            run={
                "verdict": Verdict(sheet, found, self._ranking, self._order, comparisons, options).describe(),
                **sheet.run,
                "checkpoints": sheet.checkpoints,
                "scores": [asdict(matrix.score) for matrix in found.values()],
            },
        )
