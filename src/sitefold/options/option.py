"""How an option is declared, checked, and turned into a keyword.

Nothing heavy is imported here, so that `--help` is quick.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import FrozenInstanceError, fields
from functools import cached_property, wraps
from typing import (
    Annotated,
    Any,
    Concatenate,
    TypeVar,
    cast,
    get_args,
    get_origin,
    overload,
)

from sitefold.errors import InputError, choices, option

_DECLARED: set[str] = set()


class Option[Given, Kept]:
    """A field of a dataclass that takes a `Given`, checks it, and holds a `Kept`. None stands for the default.

    `metavar` is its value's name on the command line; None if it is for Python alone. `read` tidies a value
    (each value, where the option repeats) before the check. With `one_or_more` it repeats, and a single value is
    kept as it is. `limits` are pydantic's, such as `ge=1`.
    """

    def __init__(
        self,
        metavar: str | None,
        help: str,
        default: Any = None,
        *,
        read: Callable[[Any], Any] = lambda value: value,
        required: bool = False,
        one_or_more: bool = False,
        **limits: float,
    ) -> None:
        self.metavar, self.help, self.required = metavar, help, required
        self._default, self._read, self._limits, self._one_or_more = default, read, limits, one_or_more

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.given, self.kept = get_args(inspect.get_annotations(owner)[name])
        self.repeats = self._one_or_more or get_origin(self.kept) is tuple
        _DECLARED.add(name)

    @property
    def default(self) -> Any:
        if self.kept is bool or get_origin(self.kept) in (tuple, dict):
            return self._default or (get_origin(self.kept) or bool)()
        return self._default

    def __get__(self, group: object, owner: type) -> Kept:
        return cast(Kept, self if group is None else vars(group)[self.name])

    def __set__(self, group: object, given: Given) -> None:
        # The groups are not frozen dataclasses only because type checkers then take `Given` for `Kept`.
        if self.name in vars(group):
            raise FrozenInstanceError(f"{self.name} cannot be changed.")
        absent = given is None or given is self
        if absent and self.required:
            raise InputError(f"{option(self.name)} is needed: {self.help}")
        vars(group)[self.name] = self.default if absent else self._checked(given)

    def _checked(self, given: Any) -> Any:
        from pydantic import ValidationError

        if self.kept is Any:
            return given
        try:
            values = tuple(map(self._read, _each(given))) if self.repeats else self._read(given)
            values = self._validator(values)
            return next(iter(values), None) if self._one_or_more and len(values) < 2 else values
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{option(self.name)} cannot be {fault['input']!r:.60}. {fault['msg']}."
            ) from None

    @cached_property
    def _validator(self) -> Callable[[Any], Any]:
        from pydantic import ConfigDict, Field, TypeAdapter

        limits: Any = self._limits
        item: Any = Annotated[get_args(self.kept)[0] if self.repeats else self.kept, Field(**limits)]
        config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True)
        return TypeAdapter(tuple[item, ...] if self.repeats else item, config=config).validate_python


# Not `type` statements: `__set_name__` reads the arguments that these stand for.
Given = TypeVar("Given")
Kept = TypeVar("Kept")
One = Option[Kept | None, Kept]
Many = Option[Given | Iterable[Given] | None, tuple[Kept, ...]]
Flag = Option[bool | None, bool]


def _each(given: Any) -> list[Any]:
    """A repeatable option takes one value or several, and a mapping as NAME=VALUE."""
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, values in given.items() for value in _each(values)]
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [value for value in (given if several else [given]) if value is not None]


def declared(group: Any) -> dict[str, Option[Any, Any]]:
    """The options of a dataclass, by name."""
    return {field.name: field.default for field in fields(group) if isinstance(field.default, Option)}


def stated(options: Any, *groups: Any) -> dict[str, Any]:
    """The values of these groups' options (by default, of all) that differ from the default."""
    known = {name: each for group in groups or [options] for name, each in declared(group).items()}
    values = {name: getattr(options, name) for name in known}
    return {name: value for name, value in values.items() if _differs(value, known[name].default)}


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else bool(value != default)


class keywords[**Names, Group]:
    """Give a function the options of `group` as keywords. It receives them, checked, as its last argument.

    The options join the function's signature and docstring. Any other keyword is refused. `defaults` are for
    the function's own arguments.
    """

    def __init__(self, group: Callable[Names, Group], **defaults: Any) -> None:
        self._group, self._defaults = group, defaults

    @overload
    def __call__[Returned](self, function: Callable[[Group], Returned]) -> Callable[Names, Returned]: ...

    @overload
    def __call__[First, Returned](
        self, function: Callable[[First, Group], Returned]
    ) -> Callable[Concatenate[First, Names], Returned]: ...

    @overload
    def __call__[First, Second, Returned](
        self, function: Callable[[First, Second, Group], Returned]
    ) -> Callable[Concatenate[First, Second, Names], Returned]: ...

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        group: Any = self._group
        options, signature = declared(group), inspect.signature(function)
        *leading, _ = signature.parameters.values()
        leading = [each.replace(default=self._defaults.get(each.name, each.empty)) for each in leading]
        own = inspect.Signature(leading)

        @wraps(function)
        def checked(*arguments: Any, **given: Any) -> Any:
            named = {name: given.pop(name) for name in own.parameters if name in given}
            for name in given:
                if name not in options:
                    raise _refusal(function.__qualname__.removesuffix(".__init__"), name, options)
            bound = own.bind(*arguments, **named)
            bound.apply_defaults()
            return function(*bound.args, group(**given))

        vars(checked)["__signature__"] = signature.replace(
            parameters=[*leading, *map(_keyword, options.values())]
        )
        checked.__doc__ = documented(function.__doc__, group)
        return checked


def documented(docstring: str | None, group: Any) -> str:
    """The docstring, with each option's help in place of the line {options}."""
    helps = (
        f"{name}\n" + textwrap.indent(textwrap.fill(each.help, 100), "    ")
        for name, each in declared(group).items()
    )
    return inspect.cleandoc(docstring or "").replace("{options}", "\n".join(helps))


def _keyword(each: Option[Any, Any]) -> inspect.Parameter:
    default = inspect.Parameter.empty if each.required else each.default
    return inspect.Parameter(
        each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=each.given
    )


def _refusal(function: str, name: str, known: Iterable[str]) -> InputError:
    if name not in _DECLARED:
        return InputError(f"There is no option {name!r}. {choices(name, known)}")
    return InputError(
        f"{function} takes no {name}=, so leave it out. What describes the data is given to Study, and "
        f"help(sitefold.{function}) lists the options here."
    )


def from_record[Group](group: Callable[..., Group], record: Any, **built: Any) -> Group:
    """Options as a file holds them. `built` are fields that the caller has read itself."""
    if not isinstance(record, Mapping):
        raise InputError(f"Expected a table of settings, not {record!r:.60}.")
    for name in record:
        if name not in (known := declared(group)):
            raise InputError(f"There is no setting {name!r}. {choices(name, known)}")
    return group(**record, **built)


def values_of(options: Any, group: Any = None) -> dict[str, Any]:
    """The values of those of the group's options (by default, of all) that `options` has."""
    return {name: getattr(options, name) for name in declared(group or options) if hasattr(options, name)}
