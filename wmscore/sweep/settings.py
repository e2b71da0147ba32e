"""A sweep's settings. Flags, job files and `wmscore.score` all end here."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
    create_model,
    field_validator,
)

from wmscore import storage
from wmscore.engine.options import AnyCase, SweepOptions, Uri
from wmscore.errors import Refused, unknown
from wmscore.inputs.rows import text_of
from wmscore.protocol import PROTOCOLS, Protocol
from wmscore.results.options import VerdictOptions
from wmscore.schema import BASELINES
from wmscore.scorers.base import Options
from wmscore.scorers.registry import METRICS

M = TypeVar("M", bound=BaseModel)


def _split(separators: str) -> BeforeValidator:
    def parts(value: Any) -> Any:
        return [part for part in re.split(separators, value) if part] if isinstance(value, str) else value

    return BeforeValidator(parts)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _named_uris(value: Any) -> Any:
    if not isinstance(value, str | list | tuple):
        return value
    named: dict[str, str] = {}
    for entry in _listed(value):
        # Names (lr=0.1) and paths may hold "=" too. An S3 URI or an absolute path shows where it starts.
        parts = re.fullmatch(r"(.+?)=((?:s3://|[/~.]).*)", str(entry)) or re.fullmatch(
            r"(.+?)=(.+)", str(entry)
        )
        if not parts:
            raise ValueError(f"expected NAME=URI, not {entry!r}")
        if named.setdefault(parts[1], parts[2]) != parts[2]:
            raise ValueError(f"the name {parts[1]!r} is given twice")
    return named


Commas = _split(r"[,;\s]+")
Globs = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]


class InputOptions(Options):
    benchmark: Uri = Field(
        description="A WM4VLA folder or split file, a folder of reference videos, or a manifest."
    )
    generations: Uri | None = Field(None, description="A folder whose subfolders are checkpoints.")
    checkpoint: Annotated[dict[str, Uri], BeforeValidator(_named_uris)] = Field(
        default_factory=dict, description="One checkpoint, as NAME=URI. Repeatable."
    )
    metrics: Annotated[tuple[Annotated[str, AnyCase], ...], Commas] | None = Field(
        None, min_length=1, description=f"Comma-separated, from {', '.join(METRICS)}; or all."
    )
    samples: Globs = Field((), description="Only the samples whose id matches this glob. Repeatable.")
    checkpoints: Globs = Field(
        (), description="Only the checkpoints whose name matches this glob. Repeatable."
    )
    layout: str | None = Field(
        None,
        description="A generation's path under its checkpoint, such as {episode}/pred_{camera}.mp4.",
    )

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in names or ():
            if name not in (*METRICS, "all"):
                raise unknown("metric", name, (*METRICS, "all"))
        return names

    @field_validator("checkpoint")
    @classmethod
    def _own_names(cls, named: dict[str, str]) -> dict[str, str]:
        if taken := named.keys() & set(BASELINES):
            raise ValueError(f"{min(taken)} is the name of a baseline")
        return named


class ProtocolOptions(Options):
    protocol: Annotated[Literal["wm4vla", "native"], AnyCase] | None = Field(
        None,
        description="wm4vla: the first 49 frames at 480×640. native: the reference's own length and size. "
        "Default: wm4vla for that benchmark, else native.",
    )
    window: PositiveInt | None = Field(None, description="Score only this many frames from the start.")
    size: Annotated[tuple[PositiveInt, PositiveInt], _split(r"[xX×,\s]+")] | None = Field(
        None, description="Stretch the frames to HEIGHTxWIDTH, such as 480x640."
    )
    context: int = Field(
        1, ge=0, description="Leading frames that the model was given; per-frame metrics skip them."
    )
    crop: Annotated[tuple[Share, Share, Share, Share], Commas] | None = Field(
        None,
        description="Keep LEFT,TOP,WIDTH,HEIGHT of each generated frame: 0.5,0,0.5,1 is the right half.",
    )
    array_range: Annotated[tuple[float, float], Commas] | None = Field(
        None, description="Black and white in .npy and .npz clips that are not uint8, such as 0,1 or -1,1."
    )

    def protocol_for(self, default: str) -> Protocol:
        named = PROTOCOLS[self.protocol or default]
        protocol = replace(named, **self.model_dump(include={"window", "size", "context"}, exclude_none=True))
        if protocol.window and protocol.context >= protocol.window:
            raise Refused(
                f"a context of {protocol.context} frames leaves none of the {protocol.window} to score"
            )
        if self.size and self.size[0] * self.size[1] > 4096 * 4096:
            raise Refused("--size is above the limit of 4096×4096 pixels")
        if self.crop and not all(0 < self.crop[i + 2] <= 1.001 - self.crop[i] for i in (0, 1)):
            raise Refused(
                "--crop must be LEFT,TOP,WIDTH,HEIGHT of a box inside the frame, such as 0.5,0,0.5,1"
            )
        if self.array_range and self.array_range[0] >= self.array_range[1]:
            raise Refused("--array-range must be LOW,HIGH, such as 0,1")
        # Changed frames are no longer the published protocol, and must not be labelled as it.
        name = named.name if protocol == named else f"{named.name} (modified)"
        return replace(protocol, name=name, crop=self.crop, array_range=self.array_range)


class WatchOptions(Options):
    watch: bool = Field(False, description="Keep scoring checkpoints as training writes them.")
    watch_seconds: float = Field(60, gt=0, description="How often to look for new files.")
    watch_marker: str = Field("DONE", description="The file in --generations that ends the watch.")
    watch_idle_minutes: float = Field(
        360, gt=0, description="End the watch when no file has changed for this long."
    )


def _every_metrics_options() -> type[Options]:
    bases = dict.fromkeys(metric.options for metric in METRICS.values())
    # A class that another one extends comes along with that one.
    leaves = [
        kind for kind in bases if not any(other is not kind and issubclass(other, kind) for other in bases)
    ]
    return create_model("MetricOptions", __base__=tuple(reversed(leaves)), __module__=__name__)


if TYPE_CHECKING:

    class MetricOptions(Options): ...

else:
    MetricOptions = _every_metrics_options()


# Pydantic lists the last base's fields first, and so does --help.
class Settings(WatchOptions, VerdictOptions, MetricOptions, ProtocolOptions, SweepOptions, InputOptions):
    pass


def validated(model: type[M], values: Mapping[str, Any]) -> M:
    """The model of these values, or a refusal in one line that names the setting as a flag."""
    for name in values:
        if name not in model.model_fields:
            raise unknown("setting", name, model.model_fields)
    try:
        return model.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise Refused(first["msg"].removeprefix("Value error, ")) from None
        name = str(first["loc"][0])
        flag = f"--{name.replace('_', '-')}"
        if first["type"] == "value_error":
            raise Refused(f"{flag}: {first['msg'].removeprefix('Value error, ')}") from None
        meaning = model.model_fields[name].description
        if values.get(name) is None and first["type"] == "missing":
            raise Refused(f"{flag} is required. {meaning}") from None
        problem = "too few values" if first["type"] == "missing" else first["msg"]
        raise Refused(
            f"{flag} cannot be {values.get(name, first['input'])!r} ({problem}). {meaning}"
        ) from None


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, so that 007 stays 007, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        return mapping


def read_job_file(uri: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a YAML or JSON file, by their Python names."""
    file = storage.find(storage.resolve(uri), storage.BRIEF_PATIENCE_SECONDS)
    if file is None:
        raise Refused(f"there is no job file at {uri}")
    try:
        content = yaml.load(text_of(file), _TextLoader)
    except yaml.YAMLError as error:
        raise Refused(f"{file.name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise Refused(f"{file.name} must hold settings, one `name: value` to a line")
    values = {re.sub(r"[-\s]+", "_", key.strip("- ").lower()): value for key, value in content.items()}
    if len(values) < len(content):
        raise Refused(f"{file.name} gives one setting twice, in two spellings")
    return {name: None if value in ("", "~", "null") else value for name, value in values.items()}


def read_settings(job: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Settings:
    """The job file's settings, overridden by those given."""
    values = read_job_file(job) if job else {}
    return validated(Settings, values | {name: value for name, value in given.items() if value is not None})
