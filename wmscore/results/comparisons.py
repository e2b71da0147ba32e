"""comparisons.parquet: checkpoints in pairs, on the samples that both have."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np
import pyarrow as pa

from wmscore.results.matrix import ScoreMatrix, measured
from wmscore.results.options import VerdictOptions
from wmscore.results.runs import predecessors
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Request, Scoresheet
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


def all_pairs(matrix: ScoreMatrix) -> list[Pair]:
    """Each pair once. The frozen frame takes part only where it could not win by standing still."""
    left_out = (REFERENCE,) if matrix.score.uses_reference else (REFERENCE, FROZEN)
    return list(combinations((name for name in matrix.checkpoints if name not in left_out), 2))


def twins(matrices: Collection[ScoreMatrix]) -> set[Pair]:
    """The pairs that are equal in every score of every sample, as a copy is. That tie needs no test."""
    # Equal successes and failures can be chance.
    if all(matrix.score.kind in ("rate", "share") for matrix in matrices if matrix.score.better):
        return set()
    terms: dict[str, list[bytes]] = defaultdict(list)
    for matrix in matrices:
        for name, row in zip(matrix.checkpoints, matrix.terms, strict=True):
            terms[name].append(row.tobytes())
    return {(a, b) for a, b in permutations(terms, 2) if terms[a] == terms[b]}


def _compare(
    matrix: ScoreMatrix,
    pairs: Sequence[Pair],
    equal: Collection[Pair],
    episodes: np.ndarray,
    options: VerdictOptions,
    on_shared_samples: Mapping[tuple[Score, Pair], SetDifference],
) -> pa.Table:
    """Tests the pairs as one family, and lists each in both orders.

    The `equal` pairs are tied. Scores of whole sets are comparable only over the same samples: other pairs
    are left out, unless `on_shared_samples` has them.
    """
    position = {name: i for i, name in enumerate(matrix.checkpoints)}
    a, b = np.array([[position[name] for name in pair] for pair in pairs], dtype=int).reshape(-1, 2).T
    differences, exact = matrix.terms[a] - matrix.terms[b], matrix.values[a] - matrix.values[b]
    if not matrix.score.per_clip:
        absent = np.isnan(matrix.terms)
        listed = (absent[a] == absent[b]).all(axis=1)
        for i in np.flatnonzero(~listed).tolist():
            if found := on_shared_samples.get((matrix.score, pairs[i])):
                (exact[i], differences[i]), listed[i] = found, True
        a, b, differences, exact = a[listed], b[listed], differences[listed], exact[listed]

    known = [(matrix.checkpoints[i], matrix.checkpoints[j]) in equal for i, j in zip(a, b, strict=True)]
    tests = paired_tests(differences, episodes, options.confidence, options.seed).tying(np.array(known, bool))
    difference = tests.means.value if matrix.score.per_clip else exact
    both = np.concatenate([difference, 0 - difference])
    low, high = both - np.r_[tests.below, tests.above], both + np.r_[tests.above, tests.below]
    p_value, different, too_few, n, counts = (
        np.tile(column, 2)
        for column in (tests.p_value, tests.different, tests.too_few, tests.means.n, tests.means.episodes)
    )
    gain = np.where(different, np.sign(both) * matrix.score.sign, 0).astype(int)
    names = pa.array(matrix.checkpoints, pa.string())
    columns = [
        names.take(np.concatenate([a, b])),
        names.take(np.concatenate([b, a])),
        pa.repeat(matrix.score.name, len(both)),
        *(pa.array(x, mask=np.isnan(x)) for x in (both, low, high, p_value)),
        pa.array(_VERDICTS).take(np.where(too_few, 3, gain + 1)),
        n,
        counts,
    ]
    return pa.table(columns, schema=SCHEMA)


def unequal_sets(
    sheet: Scoresheet, matrices: Iterable[ScoreMatrix], leader: str
) -> dict[tuple[Score, Pair], list[Request]]:
    """Where two sides have other samples, the reductions of both on those they share. That is dear, so not
    every pair gets it."""
    before = predecessors(sheet.checkpoints)
    wanted = {}
    for matrix in (matrix for matrix in matrices if matrix.score.better and not matrix.score.per_clip):
        score = matrix.score
        members = {name: set(measured(sheet.reduction(name, score), score)) for name in matrix.checkpoints}
        for a, b in all_pairs(matrix):
            if (leader in (a, b) or b == FROZEN or before.get(b) == a) and members[a] != members[b]:
                ids = tuple(sorted(members[a] & members[b]))
                if len(ids) > 1:
                    wanted[score, (a, b)] = [Request(name, score.metric, ids) for name in (a, b)]
    return wanted


def comparisons_table(
    matrices: Collection[ScoreMatrix],
    episodes: np.ndarray,
    options: VerdictOptions,
    on_shared_samples: Mapping[tuple[Score, Pair], SetDifference],
    pairs: Sequence[Pair] | None = None,
) -> pa.Table:
    """Of these pairs, or of all."""
    equal = twins(matrices)
    tables = [
        _compare(matrix, pairs or all_pairs(matrix), equal, episodes, options, on_shared_samples)
        for matrix in matrices
        if matrix.score.better
    ]
    return pa.concat_tables([SCHEMA.empty_table(), *tables])
