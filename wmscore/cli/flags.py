"""Command-line flags made from a settings model, so that each setting is declared once."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

F = TypeVar("F", bound=Callable[..., Any])


def _choices(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [str(argument)] if get_origin(annotation) is Literal else _choices(argument)


def _flag(name: str, field: FieldInfo) -> Callable[[F], F]:
    """Its value is None unless it is given, and stays text: the model parses it, as it does a job file's."""
    word, text = name.replace("_", "-"), field.description or ""
    if field.annotation is bool:
        return click.option(f"--{word}/--no-{word}", name, default=None, help=text)
    if isinstance(field.default, str | int | float):
        text += f" Default: {field.default}."
    return click.option(
        f"--{word}",
        name,
        help=text,
        metavar="|".join(_choices(field.annotation)) or "VALUE",
        multiple="Repeatable" in text,
        callback=lambda context, parameter, value: None if value == () else value,
    )


def flags_of(model: type[BaseModel], without: Collection[str] = ()) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for name, field in reversed(model.model_fields.items()):
            if name not in without:
                command = _flag(name, field)(command)
        return command

    return decorate
