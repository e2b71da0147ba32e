"""A sweep's settings. Flags, job files and `wmscore.score` all end here."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from wmscore import storage
from wmscore.engine.options import OutputOptions, PoolOptions, ScoringOptions
from wmscore.errors import Refused
from wmscore.inputs.rows import text_of
from wmscore.inputs.tiles import Tiles
from wmscore.options import AnyCase, Globs, Options, Repeatable, Uri, split_at
from wmscore.report.trackers import check_destination
from wmscore.results.options import RaceOptions
from wmscore.sweep.presets import PRESETS, preset_settings


def _named_uris(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    named: dict[str, str] = {}
    for entry in value:
        # Names (lr=0.1) and paths may hold "=" too. A URI or an absolute path shows where it starts.
        parts = re.fullmatch(r"(.+?)=((?:\w+://|[/~.]).*)", str(entry)) or re.fullmatch(
            r"(.+?)=(.+)", str(entry)
        )
        if not parts:
            raise ValueError(f"expected NAME=URI, not {entry!r}")
        if named.setdefault(parts[1], parts[2]) != parts[2]:
            raise ValueError(f"the name {parts[1]!r} is given twice")
    return named


def _check_tiles(text: str) -> str:
    Tiles.parse(text)
    return text


def _bucket_uri(text: str) -> str:
    return storage.resolve(text if storage.is_remote(text) else f"s3://{text}")


class InputOptions(Options):
    topic: ClassVar[str] = "What to score"

    preset: Annotated[Literal[PRESETS], AnyCase] | None = Field(  # type: ignore[valid-type]
        None,
        description="That repository's layout of files and its protocol. Flags and a job file win over them.",
    )
    benchmark: Uri | None = Field(
        None,
        description="A WM4VLA folder or split file, a LeRobot data set, a folder of reference videos, "
        "or a manifest.",
    )
    generations: Uri | None = Field(None, description="A folder whose subfolders are checkpoints.")
    checkpoint: Annotated[dict[str, Uri], BeforeValidator(_named_uris), Repeatable] = Field(
        default_factory=dict, description="One checkpoint, as NAME=URI."
    )
    samples: Globs = Field((), description="Only the samples whose id matches this glob.")
    checkpoints: Globs = Field((), description="Only the checkpoints whose name matches this glob.")
    layout: str | None = Field(
        None,
        description="How a generation's path ends, such as {episode}/pred_{camera}.mp4. It may hold *, "
        "{checkpoint}, {id}, {episode}, {camera}, {start} and {seed}.",
    )
    reference_layout: str | None = Field(
        None, description="The same for a folder of references, such as videos/test/{episode}/rgb.mp4."
    )
    tiles: Annotated[str, AfterValidator(_check_tiles)] | None = Field(
        None,
        description="What each part of a generated frame is. Commas go across, and / down: real,gen or "
        "real/gen/- or real:left,real:wrist/gen:left,gen:wrist.",
    )
    reference_start: int = Field(0, ge=0, description="Skip this many frames of every reference.")
    reference_stride: int = Field(1, ge=1, description="Take only every so many frames of the references.")
    array_name: str | None = Field(None, description="The generation, in a file with several arrays.")
    reference_array_name: str | None = Field(
        None, description="The reference, in a file with several arrays."
    )
    ignore_fps: bool = Field(False, description="Take no notice of the generated files' frame rate.")
    seeds: Annotated[Literal["mean", "best"], AnyCase] = Field(
        "mean", description="Of a clip's several generations, take the mean or the best of each score."
    )
    group_by: Annotated[tuple[str, ...], split_at(r"\s*[,;]\s*")] = Field(
        (), description="Also report by these columns of the manifest, or by task, camera or episode."
    )
    requester_pays: Annotated[tuple[Annotated[str, AfterValidator(_bucket_uri)], ...], Repeatable] = Field(
        (), description="Read this bucket, such as s3://BUCKET, at your own cost."
    )


class SweepOutputOptions(OutputOptions):
    log: Annotated[tuple[Annotated[str, AfterValidator(check_destination)], ...], Repeatable] = Field(
        (),
        description="Also send each checkpoint's figures, at its training step, to tensorboard:DIR, "
        "wandb:PROJECT or mlflow:EXPERIMENT.",
    )


class WatchOptions(Options):
    topic: ClassVar[str] = "While training runs"

    watch: bool = Field(False, description="Keep scoring checkpoints as training writes them.")
    watch_seconds: float = Field(60, gt=0, description="How often to look for new files.")
    watch_marker: str = Field("DONE", description="The file in --generations that ends the watch.")
    watch_idle_minutes: float = Field(
        360, gt=0, description="End the watch when no file has changed for this long."
    )


# Pydantic lists the last base's fields first, and so does --help.
class Settings(WatchOptions, RaceOptions, PoolOptions, ScoringOptions, SweepOutputOptions, InputOptions):
    pass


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
    """A preset's settings, overridden by the job file's, and those by the ones given."""
    sources = (read_job_file(job) if job else {}, given)
    values = {name: value for source in sources for name, value in source.items() if value is not None}
    settings = Settings.checked(values)
    if not settings.preset:
        return settings
    folders = filter(None, [settings.generations, *settings.checkpoint.values()])
    with storage.paying_for(settings.requester_pays), storage.refusing():
        return Settings.checked(preset_settings(settings.preset, folders, settings.benchmark) | values)
