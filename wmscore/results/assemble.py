"""From a scoresheet to its tables and its verdict."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from wmscore.results.camera_paths import camera_paths
from wmscore.results.comparisons import comparisons_table, unequal_sets
from wmscore.results.examples import examples
from wmscore.results.fairness import stopped_early
from wmscore.results.findings import Findings
from wmscore.results.horizon import horizon_table
from wmscore.results.matrix import matrices, set_terms
from wmscore.results.model import Tables
from wmscore.results.options import VerdictOptions, named_scores
from wmscore.results.recommendation import Recommender, entrants_of, picking_matrix
from wmscore.results.reduce import Reduction
from wmscore.results.sample_tables import frames_table, samples_table, terms_table
from wmscore.results.scoresheet import Request, Scoresheet
from wmscore.results.summary import summary_table
from wmscore.results.verdict import describe


class Standings:
    """Who leads decides which further reductions the comparisons need: its `requests`."""

    def __init__(self, sheet: Scoresheet, options: VerdictOptions) -> None:
        self._sheet, self._options, self._early = sheet, options, stopped_early(sheet)
        self._matrices = matrices(sheet, self._early)
        found = self._matrices.values()
        if options.rank_by is None:
            picking = picking_matrix(found, [metric.name for metric in sheet.metrics if metric.ranks_first])
        else:
            named = named_scores(options.rank_by, sheet.scores)
            picking = next((matrix for matrix in found if matrix.can_rank and matrix.score in named), None)
        self._recommender = Recommender(
            sheet.episodes,
            options.confidence,
            picking,
            found,
            not options.rank_by,
            entrants=entrants_of(sheet.run),
        )
        self._recommendation = self._recommender.recommend(sheet.checkpoints, sheet.copies)
        self._unequal = unequal_sets(sheet, found, self._recommendation.order[0])
        self.requests = list(dict.fromkeys(request for sides in self._unequal.values() for request in sides))

    def tables(self, reductions: Mapping[Request, Reduction]) -> Tables:
        sheet, options, found = self._sheet, self._options, self._matrices
        differences = {}
        for (score, pair), sides in self._unequal.items():
            first, second = (set_terms(reductions[request], score, sheet) for request in sides)
            differences[score, pair] = first[0] - second[0], first[1] - second[1]
        comparisons = comparisons_table(found.values(), sheet.episodes, options, differences)
        findings = Findings(sheet, found, self._recommender, self._recommendation, comparisons, self._early)
        horizon = horizon_table(sheet, found.values(), options.confidence)
        tables = Tables(
            samples=samples_table(sheet, found),
            frames=frames_table(sheet),
            summary=summary_table(sheet, found.values(), options.confidence),
            comparisons=comparisons,
            terms=terms_table(sheet, found),
            exhibits={},
            run={
                "verdict": describe(findings, options),
                **sheet.run,
                "checkpoints": sheet.checkpoints,
                "scores": [asdict(matrix.score) for matrix in found.values()],
                **({"horizon": horizon} if horizon else {}),
            },
        )
        return replace(tables, exhibits={**examples(findings, tables), "paths": camera_paths(sheet)})
