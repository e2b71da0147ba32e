"""From a finished sweep to its tables and its verdict."""

from dataclasses import asdict

from wmscore.results.comparisons import comparisons_table
from wmscore.results.evidence import Evidence
from wmscore.results.examples import exhibits
from wmscore.results.matrix import panels
from wmscore.results.model import Results
from wmscore.results.options import VerdictOptions
from wmscore.results.sample_tables import frames_table, samples_table, terms_table
from wmscore.results.scoresheet import gather
from wmscore.results.summary import summary_table
from wmscore.results.verdict import Judge, ranking_panel, standing


def assemble(evidence: Evidence, options: VerdictOptions) -> Results:
    gathered = gather(evidence)
    found = panels(gathered)
    copies = gathered.noted("copy")
    ranking = ranking_panel(gathered, found.values(), options.rank_by)
    order = standing(ranking, gathered.checkpoints, copies)
    comparisons = comparisons_table(gathered, found.values(), order[0], options)
    verdict = Judge(gathered, found, ranking, order, comparisons, options).verdict()
    return Results(
        samples=samples_table(gathered, found),
        frames=frames_table(gathered),
        summary=summary_table(gathered, found.values(), copies, options.confidence),
        comparisons=comparisons,
        terms=terms_table(gathered, found),
        exhibits=exhibits(gathered, found.values(), ranking, order),
        run={
            "verdict": verdict,
            **evidence.run,
            "checkpoints": gathered.checkpoints,
            "scores": [asdict(panel.score) for panel in found.values()],
        },
    )
