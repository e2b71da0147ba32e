"""A metric made ready to run: with its weights and dtypes, and all that its values depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wmscore.networks import weights as weight_files
from wmscore.networks.devices import dtype_of
from wmscore.networks.weights import MissingWeights, Weights
from wmscore.options import AlwaysInKey
from wmscore.scorers.base import Metric
from wmscore.scorers.fingerprint import Fingerprint


@dataclass(frozen=True, kw_only=True)
class Scorer(Metric):
    # Both by network name.
    weights: Mapping[str, Weights] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)
    # For a user's metric: the fingerprint of its code, and the hashes of its modules' files.
    code: str | None = None
    sources: Mapping[str, str] = field(default_factory=dict)

    def identity(self) -> dict[str, Any]:
        """An option counts only where it differs from its default, so that adding one changes no key."""
        counted = {
            name
            for name, option in type(self.options).model_fields.items()
            if AlwaysInKey in option.metadata or getattr(self.options, name) != option.default or self.code
        }
        return {
            "version": self.version,
            "options": self.options.model_dump(mode="json", include=counted),
            "dtype": ", ".join(self.dtypes.values()) or None,
            "fingerprints": [weights.fingerprint for weights in self.weights.values()],
        } | ({"code": self.code} if self.code else {})

    def describe(self) -> dict[str, Any]:
        """Its entry in run.json."""
        return self.identity() | {
            "variant": self.variant_name,
            "weights": {name: weights.sha256 for name, weights in self.weights.items()},
            # A user's own network has no published weights to differ from.
            "canonical": all(
                w.canonical or bool(self.code and not w.network.pin) for w in self.weights.values()
            ),
        }


def set_up(
    metric: Metric, folder: str | None, device: str = "cpu", precision: str = "exact", built_in: bool = True
) -> Scorer:
    """Finds the weights, in `folder` or by downloading them, and refuses a metric that must do without."""
    weights = {}
    for network in metric.used_networks:
        try:
            weights[network.name] = weight_files.resolve(network, folder)
        except MissingWeights as error:
            if not metric.networks_optional:
                raise MissingWeights(f"{metric.name} needs weights, but {error}") from error
    dtypes = {name: dtype_of(found.network, device, precision) for name, found in weights.items()}
    if built_in:
        return Scorer(**vars(metric), weights=weights, dtypes=dtypes)
    found = Fingerprint(metric)
    return Scorer(**vars(metric), weights=weights, dtypes=dtypes, code=found.digest, sources=found.sources)
