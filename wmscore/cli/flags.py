"""Command-line flags made from a settings model, so that each setting is declared once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from wmscore.options import Options, Repeatable, flag
from wmscore.scorers.registry import MetricOptions

F = TypeVar("F", bound=Callable[..., Any])


class Flag(click.Option):
    def __init__(self, *arguments: Any, topic: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.topic = topic


class Command(click.Command):
    """Groups its help by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (entry := parameter.get_help_record(ctx)):
                topics[getattr(parameter, "topic", "Options")].append(entry)
        for topic, entries in sorted(topics.items(), key=lambda item: item[0] == "Options"):
            with formatter.section(topic):
                formatter.write_dl(entries)


class MetricsCommand(Command):
    """Passes other flags on to the settings: they may be options of a user's metric, not loaded yet."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        declared = self.params
        known = {
            word
            for parameter in self.get_params(ctx)
            for word in (*parameter.opts, *parameter.secondary_opts)
        }
        words = {arg.partition("=")[0] for arg in args if arg.startswith("--")} - known
        others = [word for word in words if word[2:].replace("-", "_").isidentifier()]
        self.params = [
            *declared,
            *(click.Option([w], is_flag=False, flag_value="true", hidden=True) for w in others),
        ]
        try:
            return super().parse_args(ctx, args)
        finally:
            self.params = declared


def _choices(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [str(argument)] if get_origin(annotation) is Literal else _choices(argument)


def _flag(model: type[Options], name: str) -> Callable[[F], F]:
    """Its value is None unless it is given, and stays text: the model parses it, as it does a job file's."""
    field, word = model.model_fields[name], flag(name)
    text, repeatable = field.description or "", Repeatable in field.metadata
    if issubclass(model, MetricOptions):
        text = text.replace("{metrics}", ", ".join(model.registry.built_in))
    topic = next(kind for kind in reversed(model.__mro__) if name in getattr(kind, "model_fields", ())).topic  # type: ignore[attr-defined]
    if field.annotation is bool:
        return click.option(f"{word}/--no-{word[2:]}", name, cls=Flag, topic=topic, default=None, help=text)
    if isinstance(field.default, str | int | float):
        text += f" Default: {field.default}."
    return click.option(
        word,
        name,
        cls=Flag,
        topic=topic,
        help=text + " Repeatable." * repeatable,
        metavar="|".join(_choices(field.annotation)) or "VALUE",
        multiple=repeatable,
        callback=lambda context, parameter, value: None if value == () else value,
    )


def flags_of(model: type[Options], without: Collection[str] = ()) -> Callable[[F], F]:
    """A flag for each setting, and for each option of the built-in metrics that the model can choose."""
    metrics = model.registry.built_in.values() if issubclass(model, MetricOptions) else ()
    owners = dict.fromkeys(model.model_fields, model) | {
        n: type(m.options) for m in metrics for n in m.option_names
    }

    def decorate(command: F) -> F:
        for name, owner in reversed(owners.items()):
            if name not in without:
                command = _flag(owner, name)(command)
        return command

    return decorate
