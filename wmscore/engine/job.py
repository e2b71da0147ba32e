"""Everything that the engine is asked to do, and how a command's settings become it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from natsort import natsort_key

from wmscore import storage
from wmscore.engine.options import NetworkOptions, OutputOptions, PoolOptions, ProtocolOptions
from wmscore.errors import Refused
from wmscore.inputs.generations import Generations
from wmscore.inputs.sample import Sample
from wmscore.protocol import Protocol
from wmscore.report.folder import check_replaceable
from wmscore.results.options import VerdictOptions, check_rank_by
from wmscore.results.runs import in_training_order
from wmscore.scorers.base import Metric
from wmscore.scorers.registry import MetricOptions
from wmscore.scorers.setup import Scorer, set_up
from wmscore.storage.store import Store

# What costs more than this for a clip runs without a GPU only when it is named.
_SLOW_CORE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Job:
    # By metric name.
    scorers: Mapping[str, Scorer]
    store: Store
    samples: Sequence[Sample] = ()
    # By checkpoint, or by a name in `seeds`.
    generations: Generations = field(default_factory=dict)
    # The checkpoint and the seed that such a name stands for.
    seeds: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    best_seed: bool = False
    # What feature sets are compared with in place of the samples' references.
    real_set: Sequence[Sample] = ()
    protocol: Protocol = field(default_factory=Protocol)
    baselines: bool = True
    device: str = "cpu"
    batch_size: int | None = None
    pools: PoolOptions = field(default_factory=PoolOptions)
    verdict: VerdictOptions = field(default_factory=VerdictOptions)
    # For run.json.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # What the headline should carry: why each metric that was not named cannot run, and other sentences.
    left_out: Mapping[str, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()

    def checkpoint_of(self, name: str) -> str:
        return self.seeds[name][0] if name in self.seeds else name

    @property
    def checkpoints(self) -> dict[str, list[str]]:
        """In the order of training, each with its names in `generations`, in the order of their seeds."""
        found: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self.generations, key=lambda name: self.seeds.get(name, (name, -1))):
            found[self.checkpoint_of(name)].append(name)
        return {name: found[name] for name in in_training_order(found)}

    @property
    def warnings(self) -> list[str]:
        return [*(f"{name} was left out: {why}." for name, why in self.left_out.items()), *self.remarks]


def _lack_of(requirement: str) -> str | None:
    package, _, oldest = requirement.partition(">=")
    if not find_spec(package):
        return f"it needs the package {requirement}, which is not installed"
    if oldest and natsort_key(version(package)) < natsort_key(oldest):
        return f"it needs {package} {oldest} or later, and {version(package)} is installed"
    return None


def build_job(
    settings: MetricOptions,
    metrics: Sequence[Metric],
    choose_device: Callable[[str], str],
    protocol: str = "native",
    store: Store | None = None,
    **parts: Any,
) -> Job:
    """Refuses what is wrong with the settings, and finds the weights. The store defaults to the settings'."""
    networks, verdict = NetworkOptions.of(settings), VerdictOptions.of(settings)
    frames = ProtocolOptions.of(settings).protocol_for(protocol)
    device = choose_device(networks.device) if any(metric.used_networks for metric in metrics) else "cpu"
    named, left_out = [metric.name for metric in settings.choice.named], dict(settings.choice.broken)
    for metric in metrics:
        if lack := next(filter(None, map(_lack_of, metric.packages)), None):
            left_out[metric.name] = lack
            if metric.name in named:
                raise Refused(f"{metric.name} cannot run: {left_out[metric.name]}")
        elif device == "cpu" and metric.core_seconds > _SLOW_CORE_SECONDS and metric.name not in named:
            left_out[metric.name] = "without a GPU it takes minutes a clip. --metrics can name it"
    metrics = [*settings.registry.checks, *(metric for metric in metrics if metric.name not in left_out)]
    check_rank_by(verdict, metrics)
    if getattr(settings, "real_set", None) and not any(metric.has_real_set for metric in metrics):
        raise Refused("--real-set serves the distances between sets, and none of these metrics has one")
    if store is None:
        output = OutputOptions.of(settings)
        storage.check_writable(output.out)
        storage.check_writable(output.store_uri)
        check_replaceable(output.out)
        store = Store(output.store_uri)
    return Job(
        scorers={
            m.name: set_up(m, networks.weights, device, networks.precision, settings.registry.is_built_in(m))
            for m in metrics
        },
        store=store,
        protocol=frames,
        device=device,
        batch_size=networks.batch_size,
        pools=PoolOptions.of(settings),
        verdict=verdict,
        settings=settings.recorded(),
        left_out=left_out,
        **parts,
    )
