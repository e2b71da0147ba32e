"""How a metric is declared.

A metric's module is imported to build the command line, so it imports torch, OpenCV and Numba inside its
functions only.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from string import Formatter
from typing import Any, Literal, Self, get_args

from wmscore.declarations import Aspect, Declaration, FeatureSet
from wmscore.errors import Refused
from wmscore.inputs.sample import Sample
from wmscore.networks.catalogue import Network
from wmscore.options import Options
from wmscore.schema import Null, Record
from wmscore.scorers.pair import Pair


@dataclass(frozen=True, kw_only=True)
class Metric(Declaration):
    score: Callable[[Pair], Record]
    # Work on the reference that needs no network and is kept with `Clip.once`. A GPU's actor does it ahead.
    prepare_reference: Callable[[Pair], object] | None = None
    # Names the definition in run.json and in tables. May hold options, as in "{ssim_window} window", or be
    # a function of them.
    variant: str | Callable[[Any], str] = ""
    # Raise it whenever the values change, so that stored records are not reused.
    version: int = 1
    options: Options = field(default_factory=Options)
    # In place of `feature_sets`, where they depend on the options.
    feature_sets_for: Callable[[Any], tuple[FeatureSet, ...]] | None = None
    # Or a function from the options to them. A metric with any runs in the model pool.
    networks: Sequence[Network] | Callable[[Any], Sequence[Network]] = ()
    # Whether it still runs, with nulls, where their weights cannot be had.
    networks_optional: bool = False
    # Packages that it alone imports, and that may be absent or too old: "poselib", "transformers>=4.53".
    packages: tuple[str, ...] = ()
    # The fields of Sample without which it does not apply, and the others that it reads.
    needs: tuple[str, ...] = ("video",)
    reads: tuple[str, ...] = ()
    # Roughly what 49 frames of 480×640 cost on one core.
    core_seconds: float = 0.0
    # The default set of metrics that it belongs to, and its place in lists and tables.
    suite: Literal["wm4vla", "rollout"] | None = None
    order: int = 100
    # In the report on a single rollout: its heading, and how the finding words each telling score.
    title: str = ""
    phrases: Mapping[str, str] = field(default_factory=dict)
    # Not for a metric to declare; see `against_a_real_set`.
    has_real_set: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.options, type):
            object.__setattr__(self, "options", self.options.checked({}))
        if self.feature_sets_for:
            object.__setattr__(self, "feature_sets", self.feature_sets_for(self.options))
        for name in (self.name, *self.score_names):
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise Refused(f"{name!r} cannot name a metric or a score: use a-z, digits and underscores")
        if any(column.better not in ("higher", "lower", None) for column in self.columns):
            raise Refused(f"{self.name}: a column's `better` must be 'higher', 'lower' or None")
        for column in self.columns:
            if column.aspect and not (column.aspect in get_args(Aspect) and column.better):
                raise Refused(
                    f"{column.name} needs a `better`, and an aspect among {', '.join(get_args(Aspect))}"
                )
            if not column.margin >= 0:
                raise Refused(f"the margin of {column.name} cannot be {column.margin}")
        template = "" if callable(self.variant) else self.variant
        if unknown := {name for _, name, *_ in Formatter().parse(template)} - {None, *self.option_names}:
            raise Refused(f"the variant of {self.name} has {{{unknown.pop()}}}, which is not an option of it")
        if strays := {*self.needs, *self.reads} - {each.name for each in fields(Sample)}:
            raise Refused(f"{self.name} reads {min(strays)!r}, which is not a field of a sample")
        if self.feature_sets and "video" not in self.needs and not self.has_real_set:
            raise Refused(f"{self.name} has feature sets, so it needs the reference, 'video'")

    def with_options(self, **values: Any) -> Self:
        given = {name: getattr(self.options, name) for name in self.options.model_fields_set}
        return replace(self, options=self.options.checked(given | values))

    def against_a_real_set(self) -> Self:
        """Its feature sets then need no reference, so it is also given generations without one."""
        needs = tuple(name for name in self.needs if name != "video")
        return replace(self, needs=needs, has_real_set=True) if self.feature_sets else self

    @property
    def variant_name(self) -> str:
        if callable(self.variant):
            return self.variant(self.options)
        return self.variant.format(**self.options.model_dump(mode="json"))

    @property
    def option_names(self) -> list[str]:
        return list(type(self.options).model_fields)

    @property
    def used_networks(self) -> Sequence[Network]:
        return self.networks(self.options) if callable(self.networks) else self.networks

    @property
    def sample_fields(self) -> list[str]:
        """All that it sees of a sample, and so all of a sample that enters its keys."""
        return sorted({"video", *self.needs, *self.reads})

    def unmeasured(self, null: Null) -> Record:
        """The record that has this null for every score."""
        names = [column.name for column in self.columns] + [each.array for each in self.feature_sets]
        return Record(dict.fromkeys(names, null))
