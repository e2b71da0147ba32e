"""comparisons.parquet: checkpoints in pairs, on the samples that both have."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np
import pyarrow as pa

from wmscore.results.evidence import Request
from wmscore.results.matrix import Panel, measured, set_terms
from wmscore.results.options import VerdictOptions
from wmscore.results.runs import predecessors
from wmscore.results.scoresheet import Gathered
from wmscore.results.statistics import paired_tests
from wmscore.schema import FROZEN, REFERENCE

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("a", "b", "metric"), pa.string()),
        **dict.fromkeys(("difference", "ci_low", "ci_high", "p_value"), pa.float64()),
        "verdict": pa.string(),
        **dict.fromkeys(("n", "episodes"), pa.int64()),
    }
)
_VERDICTS = ("worse", "tied", "better", "too few")

Pair = tuple[str, str]
# The difference of two values of a score of a whole set, and the differences of its terms.
SetDifference = tuple[float, np.ndarray]


def all_pairs(panel: Panel) -> list[Pair]:
    """Each pair once. The frozen frame takes part only where it could not win by standing still."""
    left_out = (REFERENCE,) if panel.score.uses_reference else (REFERENCE, FROZEN)
    return list(combinations((name for name in panel.checkpoints if name not in left_out), 2))


def twins(panels: Collection[Panel]) -> set[Pair]:
    """The pairs that are equal in every score of every sample, as a copy is. That tie needs no test."""
    # Equal successes and failures can be chance.
    if all(panel.score.kind in ("rate", "share") for panel in panels if panel.score.better):
        return set()
    terms: dict[str, list[bytes]] = defaultdict(list)
    for panel in panels:
        for name, row in zip(panel.checkpoints, panel.terms, strict=True):
            terms[name].append(row.tobytes())
    return {(a, b) for a, b in permutations(terms, 2) if terms[a] == terms[b]}


def compare(
    panel: Panel,
    pairs: Sequence[Pair],
    equal: Collection[Pair],
    episodes: np.ndarray,
    options: VerdictOptions,
    on_shared_samples: Mapping[Pair, SetDifference] | None = None,
) -> pa.Table:
    """Tests the pairs as one family, and lists each in both orders.

    The `equal` pairs are tied. Scores of whole sets are comparable only over the same samples: other pairs
    are left out, unless `on_shared_samples` has them.
    """
    position = {name: i for i, name in enumerate(panel.checkpoints)}
    a, b = np.array([[position[name] for name in pair] for pair in pairs], dtype=int).reshape(-1, 2).T
    differences, exact = panel.terms[a] - panel.terms[b], panel.values[a] - panel.values[b]
    if not panel.score.per_clip:
        absent = np.isnan(panel.terms)
        listed = (absent[a] == absent[b]).all(axis=1)
        for i in np.flatnonzero(~listed).tolist():
            if on_shared_samples and pairs[i] in on_shared_samples:
                (exact[i], differences[i]), listed[i] = on_shared_samples[pairs[i]], True
        a, b, differences, exact = a[listed], b[listed], differences[listed], exact[listed]

    known = [(panel.checkpoints[i], panel.checkpoints[j]) in equal for i, j in zip(a, b, strict=True)]
    tests = paired_tests(differences, episodes, options.confidence, options.seed).tying(np.array(known, bool))
    difference = tests.means.value if panel.score.per_clip else exact
    both = np.concatenate([difference, 0 - difference])
    low, high = both - np.r_[tests.below, tests.above], both + np.r_[tests.above, tests.below]
    p_value, different, too_few, n, counts = (
        np.tile(column, 2)
        for column in (tests.p_value, tests.different, tests.too_few, tests.means.n, tests.means.episodes)
    )
    gain = np.where(different, np.sign(both) * panel.score.sign, 0).astype(int)
    names = pa.array(panel.checkpoints, pa.string())
    columns = [
        names.take(np.concatenate([a, b])),
        names.take(np.concatenate([b, a])),
        pa.repeat(panel.score.name, len(both)),
        *(pa.array(x, mask=np.isnan(x)) for x in (both, low, high, p_value)),
        pa.array(_VERDICTS).take(np.where(too_few, 3, gain + 1)),
        n,
        counts,
    ]
    return pa.table(columns, schema=SCHEMA)


def comparisons_table(
    gathered: Gathered, panels: Collection[Panel], leader: str | None, options: VerdictOptions
) -> pa.Table:
    directed = [panel for panel in panels if panel.score.better]
    shared = _on_shared_samples(gathered, [panel for panel in directed if not panel.score.per_clip], leader)
    equal = twins(panels)
    tables = [
        compare(panel, all_pairs(panel), equal, gathered.episodes, options, shared.get(panel.score.name))
        for panel in directed
    ]
    return pa.concat_tables([SCHEMA.empty_table(), *tables])


def _on_shared_samples(
    gathered: Gathered, panels: Sequence[Panel], leader: str | None
) -> dict[str, dict[Pair, SetDifference]]:
    """Reduces both sides again where their samples differ. That is dear, so not every pair gets it."""
    before = predecessors(gathered.checkpoints)
    wanted: list[tuple[Panel, Pair, list[Request]]] = []
    for panel in panels:
        score = panel.score
        members = {name: set(measured(gathered.reduction(name, score), score)) for name in panel.checkpoints}
        for a, b in all_pairs(panel):
            if (leader in (a, b) or b == FROZEN or before.get(b) == a) and members[a] != members[b]:
                ids = tuple(sorted(members[a] & members[b]))
                if len(ids) > 1:
                    wanted.append((panel, (a, b), [Request(name, score.metric, ids) for name in (a, b)]))

    requests = list(dict.fromkeys(request for *_, sides in wanted for request in sides))
    reductions = dict(zip(requests, gathered.evidence.reduce(requests), strict=True)) if requests else {}
    shared: dict[str, dict[Pair, SetDifference]] = {panel.score.name: {} for panel in panels}
    for panel, pair, sides in wanted:
        first, second = (set_terms(reductions[request], panel.score, gathered) for request in sides)
        shared[panel.score.name][pair] = first[0] - second[0], first[1] - second[1]
    return shared
