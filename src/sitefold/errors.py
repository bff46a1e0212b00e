"""The error for input that cannot be used, and the phrases that messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy. The command line exits with 2.

    Examples
    --------
    >>> sf.brier([0, 1], [0.1])
    Traceback (most recent call last):
    sitefold.errors.InputError: 'prediction' has 1 value, but 'y' has 2. They must match.
    """


def option(name: str) -> str:
    """An option as both kinds of user type it."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


def for_command_line(message: str) -> str:
    """The message without the Python spellings that `option` adds."""
    return re.sub(r" \(\w+= in Python\)", "", message)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """'1 site', '1,200 rows'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 6) -> str:
    """'a, b and c', or 'a, b and 4 more' past `most` items."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return words[0] if len(words) == 1 else " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def choices(given: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not known: its likely spelling, or else the names to choose from."""
    by_folded = {name.casefold(): name for name in known}
    if close := get_close_matches(given.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listed(map(repr, by_folded.values()), most=15)}."
