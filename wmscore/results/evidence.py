"""What a finished sweep hands to the tables and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wmscore.results.reduce import Reduction
from wmscore.schema import Declaration, Identity, Outcome


class Request(NamedTuple):
    """One metric of one checkpoint or baseline, over these samples, all of which have status `ok`."""

    checkpoint: str
    metric: str
    samples: tuple[str, ...]


@dataclass(frozen=True)
class Evidence:
    samples: Sequence[Identity]
    # In natural order, then the baselines.
    checkpoints: Sequence[str]
    metrics: Sequence[Declaration]
    outcomes: Mapping[tuple[str, str], Outcome]
    # The samples, among those with status `ok`, that a (checkpoint, metric) has records for. A metric may
    # not apply to a sample, as drift without a pose, or to a baseline, as PSNR to the reference itself.
    scored: Mapping[tuple[str, str], tuple[str, ...]]
    # Reads reductions from the store, and makes those that are not there. Ask for many at once.
    reduce: Callable[[Sequence[Request]], list[Reduction]]
    # A JPEG for each (checkpoint, sample), or None where the clips can no longer be read.
    film_strips: Callable[[Sequence[tuple[str, str]]], list[bytes | None]]
    # The content of run.json: settings, protocol, metrics' variants, versions, weights, warnings, counts.
    run: Mapping[str, Any]
