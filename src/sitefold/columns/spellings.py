"""When two spellings are the same label."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sitefold.columns.numbers import as_number
from sitefold.files.table import plain

_TRUTH = {"true": 1.0, "false": 0.0}


def label_keys(texts: pa.Array) -> pa.Array:
    """What is left of plain texts without case, spaces (but between digits) and a final point or '.0'."""
    keys = pc.utf8_lower(without_zero_decimals(texts))
    if _any_has(keys, " "):
        keys = pc.replace_substring_regex(pc.replace_substring_regex(keys, r"(\D) ", r"\1"), r" (\D)", r"\1")
    return pc.utf8_rtrim(keys, ".。")


def without_zero_decimals(texts: pa.Array) -> pa.Array:
    """'12.0' as '12': whole numbers get that spelling from any column that has a missing value."""
    if _any_has(texts, "0E-"):
        texts = pc.replace_substring_regex(texts, r"^0E-\d+$", "0")  # A database's decimal zero.
    if not (_any_has(texts, ".0") or _any_has(texts, ",0")):
        return texts
    # Beside 1,001 the label 1,000 is a thousand.
    grouped = pc.any(
        pc.match_substring_regex(texts, r"^[1-9]\d{0,2}[.,](?:[1-9]\d\d|0[1-9]\d|00[1-9])$")
    ).as_py()
    return pc.replace_substring_regex(
        texts, r"^(-?\d+)[.,]" + ("(?:00?|0000+)$" if grouped else "0+$"), r"\1"
    )


def _any_has(texts: pa.Array, part: str) -> bool:
    return bool(pc.any(pc.match_substring(texts, part)).as_py())


def match_labels(texts: Sequence[str], known: Sequence[str]) -> list[str | None]:
    """For each text, the one known label that it is: exactly, but for its spelling, or as a number."""
    by_key: dict[object, list[str]] = {}
    for label, keys in zip(known, _ways_to_match(known), strict=True):
        for key in keys:
            by_key.setdefault(key, []).append(label)
    return [
        next((by_key[key][0] for key in keys if len(by_key.get(key, ())) == 1), None)
        for keys in _ways_to_match(texts)
    ]


def _ways_to_match(texts: Sequence[str]) -> list[list[object]]:
    keys = label_keys(pa.array(map(plain, texts), pa.string())).to_pylist()
    numbers = [_TRUTH.get(key, as_number(text)) for text, key in zip(texts, keys, strict=True)]
    return [
        [text, (key,), *([number] if number is not None and abs(number) < 2**53 else [])]
        for text, key, number in zip(texts, keys, numbers, strict=True)
    ]


def natural_order(text: str) -> tuple[Any, ...]:
    """A sort key: by the number that starts it, as in '<1', '1/2', '3', then words, with 'site 2' before 'site 10'."""
    if (number := as_number(text)) is not None:
        return 0, number, 0, [], text
    parts = [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d{1,18})", text.lower()))]
    if start := re.match(r"(?:([<≤≦])|([>≥≧]))?=? ?(-?\d+(?:\.\d+)?)", plain(text)):
        return 0, float(start[3]), -1 if start[1] else 2 if start[2] else 1, parts, text
    return 1, parts, text
