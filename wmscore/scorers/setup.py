"""Metrics made ready to run: with their options, weights, device and dtypes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from wmscore.networks import weights as weight_files
from wmscore.networks.devices import dtype_of
from wmscore.networks.weights import MissingWeights, Weights
from wmscore.scorers.base import Metric


@dataclass(frozen=True)
class Setup:
    metrics: Mapping[str, Metric]
    # Has the fields of every metric's options.
    options: Any
    device: str = "cpu"
    # Both by network name.
    weights: Mapping[str, Weights] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)

    def networks_of(self, metric: str) -> list[str]:
        return [n.name for n in self.metrics[metric].networks(self.options) if n.name in self.weights]

    def identity(self, name: str) -> dict[str, Any]:
        """All about a metric that its values depend on."""
        metric, networks = self.metrics[name], self.networks_of(name)
        return {
            "version": metric.version,
            "options": self.options.model_dump(mode="json", include=set(metric.options.model_fields)),
            "dtype": ", ".join(self.dtypes[network] for network in networks) or None,
            "fingerprints": [self.weights[network].fingerprint for network in networks],
        }

    def describe(self, name: str) -> dict[str, Any]:
        """A metric's entry in run.json."""
        identity = self.identity(name)
        used = {network: self.weights[network] for network in self.networks_of(name)}
        return identity | {
            "variant": self.metrics[name].variant.format(**identity["options"]),
            "weights": {network: weights.sha256 for network, weights in used.items()},
            "canonical": all(weights.canonical for weights in used.values()),
        }


def set_up(
    metrics: Iterable[Metric], options: Any, folder: str | None, device: str = "cpu", precision: str = "exact"
) -> Setup:
    """Finds the weights, in `folder` or by downloading them, and refuses a metric that must do without."""
    by_name = {metric.name: metric for metric in metrics}
    weights: dict[str, Weights] = {}
    for metric in by_name.values():
        for network in metric.networks(options):
            try:
                weights[network.name] = weights.get(network.name) or weight_files.resolve(network, folder)
            except MissingWeights as error:
                if not metric.networks_optional:
                    raise MissingWeights(f"{metric.name} needs weights, but {error}") from error
    dtypes = {name: dtype_of(found.network, device, precision) for name, found in weights.items()}
    return Setup(by_name, options, device, weights, dtypes)


class ResidentNetworks(Mapping[str, Any]):
    """Loads each network when it is first used, and keeps it."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._loaded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            self._loaded[name] = self._setup.weights[name].load(self._setup.device, self._setup.dtypes[name])
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._setup.weights)

    def __len__(self) -> int:
        return len(self._setup.weights)
