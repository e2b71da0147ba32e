"""The metrics that a command can be asked for, and the settings that choose among them."""

import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, model_validator

from wmscore import scorers
from wmscore.errors import Refused, unknown
from wmscore.inputs.sample import Sample
from wmscore.options import Commas, Options, check_names
from wmscore.schema import KEY_COLUMNS
from wmscore.scorers import plugins
from wmscore.scorers.base import Metric
from wmscore.scorers.checks import CHECKS

# A metric that needs this compares seeds, and comes unasked wherever there are several.
_OF_SEEDS = "has_seeds"


def _names_in_lower_case(wanted: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(w.strip().lower() if isinstance(w, str) and ":" not in w else w for w in wanted)


Wanted = Annotated[tuple[Any, ...], Commas, AfterValidator(_names_in_lower_case)]
_WANTED: TypeAdapter[Wanted] = TypeAdapter(Wanted)


class Choice(NamedTuple):
    named: list[Metric]
    # What `all` or a default may add where it applies.
    others: list[Metric]
    # Installed metrics that `all` would have added, and why they do not load.
    broken: dict[str, str]


@dataclass(frozen=True)
class Registry:
    built_in: dict[str, Metric]
    # What runs on every generation before its metrics.
    checks: tuple[Metric, ...] = (CHECKS,)
    takes_plugins: bool = True

    @classmethod
    def of(cls, metrics: Iterable[Metric], **traits: Any) -> "Registry":
        return cls({metric.name: metric for metric in sorted(metrics, key=lambda m: m.order)}, **traits)

    def is_built_in(self, metric: Metric) -> bool:
        return any(
            (m.name, m.score) == (metric.name, metric.score) for m in (*self.built_in.values(), CHECKS)
        )

    def choose(self, wanted: Sequence[object]) -> Choice:
        """From names, `all`, references such as `my_package.scores:mae`, and metrics themselves."""
        named = [self._find(each) for each in wanted if each != "all"]
        others, broken = list(self.built_in.values()), {}
        for name in self._installed() if "all" in wanted else ():
            try:
                others.append(self._find(name))
            except Refused as error:
                broken[name] = str(error)
        names = {metric.name for metric in named}
        named = [metric for i, metric in enumerate(named) if metric not in named[:i]]
        return Choice(named, [metric for metric in others if metric.name not in names], broken)

    def _installed(self) -> list[str]:
        return [name for name in plugins.installed() if name not in self.built_in] * self.takes_plugins

    def _find(self, wanted: object) -> Metric:
        if isinstance(wanted, str) and wanted in self.built_in:
            return self.built_in[wanted]
        is_name = isinstance(wanted, str) and ":" not in wanted
        if not self.takes_plugins or (is_name and wanted not in self._installed()):
            if owner := next((m.name for m in self.built_in.values() if wanted in m.score_names), None):
                raise Refused(f"{wanted} is a score of the metric {owner}; name {owner} in --metrics")
            raise unknown("metric", str(wanted), [*self.built_in, *self._installed(), "all"])
        metric = plugins.load(wanted)
        if metric.name in (*self.built_in, "all") and not self.is_built_in(metric):
            raise Refused(f"{metric.name} is the name of a built-in metric; give yours another with name=")
        return metric


def _declared_in_this_package() -> Iterable[Metric]:
    """A built-in metric is a file here, and is listed nowhere."""
    for module in pkgutil.iter_modules(scorers.__path__, f"{scorers.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Metric) and value.score_names:
                yield value


VIDEO_METRICS = Registry.of(_declared_in_this_package())


class MetricOptions(Options):
    """A command's choice of metrics. A setting that the command does not declare is an option of one."""

    model_config = ConfigDict(extra="allow")

    topic: ClassVar[str] = "Metrics"
    registry: ClassVar[Registry] = VIDEO_METRICS

    metrics: Wanted | None = Field(
        None,
        min_length=1,
        description="Comma-separated, from {metrics}; all; or your own, as MODULE:NAME. "
        "Default: those that suit the samples.",
    )

    def __init_subclass__(cls) -> None:
        # Otherwise the last base's setting would win.
        cls.model_config["extra"] = "allow"

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, values: dict[str, Any]) -> dict[str, Any]:
        wanted = values.get("metrics", ())
        if "metrics" in values and not isinstance(wanted, str | Iterable):
            values = values | {"metrics": (wanted := [wanted])}
        named, others, _ = cls.registry.choose(_WANTED.validate_python(wanted))
        options = {name: metric for metric in (*others, *named) for name in metric.option_names}
        if taken := options.keys() & cls.model_fields.keys():
            raise Refused(f"the option {min(taken)} of {options[min(taken)].name} has the name of a setting")
        check_names(values, [*cls.model_fields, *options])
        for metric in (*named, *others):
            _configured(metric, values)
        return values

    @cached_property
    def choice(self) -> Choice:
        *groups, broken = self.registry.choose(self.metrics or ())
        named, others = (list(map(self.configured, group)) for group in groups)
        return Choice(named, others, broken)

    def configured(self, metric: Metric) -> Metric:
        return _configured(metric, self.model_extra or {})

    def metrics_for(
        self, samples: Sequence[Sample] | None, suites: Iterable[str | None] = (), lack: str = ""
    ) -> list[Metric]:
        """The named metrics, and those of `all`, or by default of the `suites`, that apply to any sample."""

        def applies(metric: Metric) -> bool:
            if _OF_SEEDS in metric.needs:
                return any(sample.has(metric.needs) for sample in samples or ())
            return samples is None or any(sample.problem or sample.has(metric.needs) for sample in samples)

        named, others, _ = self.choice
        for metric in named:
            if not applies(metric):
                needs = (lack or "a {}, which no sample has").format(" and a ".join(metric.needs))
                needs = "several seeds of a sample" if _OF_SEEDS in metric.needs else needs
                raise Refused(f"{metric.name} needs {needs}")
        takes_all = "all" in (self.metrics or ())
        wanted = [
            m for m in others if takes_all or _OF_SEEDS in m.needs or (not self.metrics and m.suite in suites)
        ]
        added = list(filter(applies, wanted))
        _check_distinct([*named, *added])
        return [*named, *added]

    def recorded(self) -> dict[str, Any]:
        """For run.json, with the metrics by name and every option."""
        named, others, _ = self.choice
        options = {k: v for m in (*others, *named) for k, v in m.options.model_dump(mode="json").items()}
        names = [w if isinstance(w, str) else plugins.load(w).name for w in self.metrics or ()]
        own = self.model_dump(mode="json", include=type(self).model_fields.keys() - {"metrics"})
        return own | {"metrics": names or None} | options


def _configured(metric: Metric, values: dict[str, Any]) -> Metric:
    return metric.with_options(**{name: values[name] for name in metric.option_names if name in values})


def _check_distinct(metrics: Sequence[Metric]) -> None:
    """Records go by their metric's name, and columns by their score's."""
    names = [metric.name for metric in metrics]
    scores = [*KEY_COLUMNS, *(name for metric in metrics for name in metric.score_names)]
    for kind, taken in (("metric", [*names, CHECKS.name]), ("column", scores)):
        if twice := next((name for name in taken if taken.count(name) > 1), None):
            raise Refused(f"there is another {kind} named {twice}; give yours a name of its own")
