"""A sweep's settings. Flags, job files and `wmscore.score` all end here."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from wmscore import storage
from wmscore.engine.options import OutputOptions, PoolOptions, ScoringOptions
from wmscore.errors import Refused
from wmscore.inputs.rows import text_of
from wmscore.options import Globs, Options, Repeatable, Uri
from wmscore.report.trackers import check_destination


def _named_uris(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    named: dict[str, str] = {}
    for entry in value:
        # Names (lr=0.1) and paths may hold "=" too. An S3 URI or an absolute path shows where it starts.
        parts = re.fullmatch(r"(.+?)=((?:s3://|[/~.]).*)", str(entry)) or re.fullmatch(
            r"(.+?)=(.+)", str(entry)
        )
        if not parts:
            raise ValueError(f"expected NAME=URI, not {entry!r}")
        if named.setdefault(parts[1], parts[2]) != parts[2]:
            raise ValueError(f"the name {parts[1]!r} is given twice")
    return named


class InputOptions(Options):
    topic: ClassVar[str] = "What to score"

    benchmark: Uri = Field(
        description="A WM4VLA folder or split file, a folder of reference videos, or a manifest."
    )
    generations: Uri | None = Field(None, description="A folder whose subfolders are checkpoints.")
    checkpoint: Annotated[dict[str, Uri], BeforeValidator(_named_uris), Repeatable] = Field(
        default_factory=dict, description="One checkpoint, as NAME=URI."
    )
    samples: Globs = Field((), description="Only the samples whose id matches this glob.")
    checkpoints: Globs = Field((), description="Only the checkpoints whose name matches this glob.")
    layout: str | None = Field(
        None,
        description="A generation's path under its checkpoint, such as {episode}/pred_{camera}.mp4.",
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
class Settings(WatchOptions, PoolOptions, ScoringOptions, SweepOutputOptions, InputOptions):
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
    """The job file's settings, overridden by those given."""
    values = read_job_file(job) if job else {}
    return Settings.checked(values | {name: value for name, value in given.items() if value is not None})
