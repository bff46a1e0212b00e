"""Which fold holds out each row, for each repeat."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Ints, count_codes
from sitefold.designs.balance import deal_groups, deal_rows, group_weights
from sitefold.errors import InputError, counted, option

_EVEN_TRIES = 5
_LOOSE_TRIES = 200


@dataclass(frozen=True, eq=False)
class Partitions:
    names: tuple[str, ...]
    folds: tuple[NDArray[np.unsignedinteger], ...]
    """For each repeat, each row's fold, in the narrowest type: comparing it is most of a fold's cost."""
    uneven_repeats: int = 0

    @classmethod
    def given(cls, fold: Ints, names: tuple[str, ...]) -> Partitions:
        return cls(names, (fold.astype(np.min_scalar_type(len(names))),))

    @classmethod
    def drawn(
        cls, groups: Ints, strata: Ints, noun: str, *, n_folds: int, repeats: int, seed: int
    ) -> Partitions:
        """Stratified folds of whole groups, no two repeats alike."""
        n_groups = count_codes(groups)
        if n_folds > n_groups:
            raise InputError(
                f"{n_folds:,} folds cannot be made from {counted(n_groups, noun)}. "
                f"Give {option('folds')} at most {n_groups:,}."
            )
        rng = np.random.default_rng(seed)
        even = _even_deals(groups, strata, n_folds, rng)
        loose = _loose_deals(n_groups, n_folds, rng)
        seen: set[bytes] = set()
        folds, uneven = [], 0
        for repeat in range(repeats):
            fold = next(even) if repeats == 1 else _first_unseen(even, _EVEN_TRIES, seen)
            if fold is None:
                fold, uneven = _first_unseen(loose, _LOOSE_TRIES, seen), uneven + 1
            if fold is None:
                raise InputError(
                    f"Found only {counted(repeat, 'way')} to split {counted(n_groups, noun)} into "
                    f"{n_folds:,} folds, so further repeats would add nothing. Give {option('repeats')} at "
                    f"most {repeat:,}, or put several {noun}s in each fold with {option('folds')}."
                )
            narrow = fold.astype(np.min_scalar_type(n_folds))
            folds.append(narrow[groups])
        return cls(numbered(n_folds), tuple(folds), uneven)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def _even_deals(groups: Ints, strata: Ints, n_folds: int, rng: np.random.Generator) -> Iterator[Ints]:
    if count_codes(groups) == len(groups):
        of_groups = np.empty_like(strata)
        of_groups[groups] = strata
        deal = partial(deal_rows, of_groups)
    else:
        deal = partial(deal_groups, group_weights(groups, strata))
    while True:
        yield deal(n_folds, rng)


def _loose_deals(n_groups: int, n_folds: int, rng: np.random.Generator) -> Iterator[Ints]:
    while True:
        yield rng.permutation(n_groups) % n_folds


def _first_unseen(deals: Iterator[Ints], tries: int, seen: set[bytes]) -> Ints | None:
    for fold in islice(deals, tries):
        # Naming each fold by its first member makes renumbered folds look the same.
        first_member = np.full(count_codes(fold), len(fold))
        np.minimum.at(first_member, fold, np.arange(len(fold)))
        fingerprint = hashlib.sha256(first_member[fold].data).digest()
        if fingerprint not in seen:
            seen.add(fingerprint)
            return fold
    return None
