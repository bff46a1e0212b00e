"""The declared options as a command's flags."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperGroup

from sitefold.errors import InputError
from sitefold.options.option import Option, declared

Given = dict[str, Any]


class Commands(TyperGroup):
    """Refuses an option that is given twice and cannot repeat, where Typer would let the last one win."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            # Other faults are left to the real parse, which words them.
            trial = command.context_class(command, parent=ctx, resilient_parsing=True)
            *_, given = command.make_parser(trial).parse_args(list(rest))
            for flag, times in Counter(given).items():
                if times > 1 and not (flag.multiple or flag.is_eager):
                    raise InputError(
                        f"{flag.opts[0]} is given {times} times, and cannot repeat. Give it once."
                    )
        return name, command, rest


def with_options[Command: Callable[..., None]](
    *groups: Any,
    required: Collection[str] = ("out",),
    without: Collection[str] = (),
    optional: Collection[str] = (),
) -> Callable[[Command], Command]:
    """Declare the groups' options for a command, which receives them in its `**given`."""

    def declare(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        options = {name: each for group in groups for name, each in declared(group).items()}
        shown = [each for name, each in options.items() if each.metavar is not None and name not in without]
        flags = [
            _flag(each, (each.required and each.name not in optional) or each.name in required)
            for each in shown
        ]
        own += sorted(flags, key=lambda flag: flag.default is not inspect.Parameter.empty)
        vars(command)["__signature__"] = inspect.Signature(own)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return declare


def _flag(each: Option[Any, Any], required: bool) -> inspect.Parameter:
    kind, help = _type(each), each.help
    if get_origin(kind) is list:
        help += " Repeatable."
    if each.default or (each.default == 0 and each.kept is not bool):
        shown = each.default if each.repeats else [each.default]
        help += (
            f"  [default: {', '.join(value if isinstance(value, str) else f'{value:g}' for value in shown)}]"
        )
    flag = typer.Option(f"--{each.name.replace('_', '-')}", metavar=each.metavar or None, help=help)
    annotation: Any = Annotated[kind | None, flag]
    default = inspect.Parameter.empty if required else None
    return inspect.Parameter(
        each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _type(each: Option[Any, Any]) -> Any:
    """What the terminal can give of an option's type. The option itself checks the rest."""
    if each.metavar in ("DIR", "FILE"):
        return Path
    if each.kept is Any or get_origin(each.kept) is dict:
        return list[str]
    first, *_ = get_args(each.kept) or [each.kept]
    single: Any = first if first in (bool, int, float) else str
    return list[single] if each.repeats else single


def stated(given: Given, *groups: Any) -> Given:
    """The options of these groups that the user gave."""
    names = {name for group in groups for name in declared(group)}
    return {name: value for name, value in given.items() if name in names and value is not None}
