"""How a setting is declared and checked, whether it comes from a flag, a job file or Python."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from wmscore import storage
from wmscore.errors import Refused, unknown


def split_at(separators: str) -> BeforeValidator:
    def parts(value: Any) -> Any:
        return [part for part in re.split(separators, value) if part] if isinstance(value, str) else value

    return BeforeValidator(parts)


def _uri(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("expected a path, or a URI such as s3://BUCKET/FOLDER")
    return storage.resolve(value) if isinstance(value, str | os.PathLike) else value


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Commas = split_at(r"[,;\s]+")
# Its flag may be given several times.
Repeatable = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
# Marks the options that the first release hashed into records' keys even at their default. Never add it.
AlwaysInKey = "always in the key"

Uri = Annotated[str, BeforeValidator(_uri)]
Globs = Annotated[tuple[str, ...], Repeatable]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_names(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown("setting", name, known)


class Options(BaseModel):
    """Settings that belong together. Each field is a flag, a key of job files and a keyword in Python."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)

    # The heading over its flags in --help.
    topic: ClassVar[str] = "Options of metrics"

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Refuses in one line that names the setting as a flag. None stands for the default."""
        if cls.model_config.get("extra") != "allow":
            check_names(values, cls.model_fields)
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise Refused(problem)
        name = str(first["loc"][0])
        if first["type"] == "value_error":
            raise Refused(f"{flag(name)}: {problem}")
        meaning = cls.model_fields[name].description or ""
        if values.get(name) is None and first["type"] == "missing":
            raise Refused(f"{flag(name)} is required. {meaning}")
        problem = "too few values" if first["type"] == "missing" else problem
        raise Refused(f"{flag(name)} cannot be {values.get(name, first['input'])!r} ({problem}). {meaning}")

    @classmethod
    def of(cls, settings: "Options") -> Self:
        """This part of a command's settings, with the defaults for what that command does not take."""
        return cls(**{name: value for name, value in settings if name in cls.model_fields})
