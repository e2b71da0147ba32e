"""Everything that a sweep is asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wmscore.engine.options import SweepOptions
from wmscore.inputs.generations import Generations
from wmscore.inputs.sample import Sample
from wmscore.protocol import Protocol
from wmscore.results.options import VerdictOptions
from wmscore.scorers.setup import Setup


@dataclass(frozen=True, kw_only=True)
class Job:
    samples: Sequence[Sample]
    generations: Generations
    setup: Setup
    options: SweepOptions
    protocol: Protocol = field(default_factory=Protocol)
    verdict: VerdictOptions = field(default_factory=VerdictOptions)
    # For run.json, and the sentences that the headline should carry.
    settings: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
