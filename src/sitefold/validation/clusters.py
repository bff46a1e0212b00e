"""Whose effects a model fits."""

from dataclasses import replace
from typing import Literal

from sitefold.arrays import Floats, Ints, nested_codes, spanning
from sitefold.columns.labels import Categories
from sitefold.deploy.groups import nested_label
from sitefold.designs.folds import Design
from sitefold.errors import InputError, listed, option
from sitefold.features.encoding import Encoding
from sitefold.features.formula import term_label
from sitefold.features.formula_terms import quoted
from sitefold.features.identifiers import check_grouping
from sitefold.features.random_effects import MOST_SLOPES, RandomEffects
from sitefold.headcount import Headcount
from sitefold.learners.cache import GroupLevel, Specification
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note
from sitefold.results.plan import Plan
from sitefold.study.rows import Rows
from sitefold.study.study import Study

_OVERLAP = (
    "Patients cannot be the clusters where a patient's rows may follow the same event: it would count once "
    f"for each row. Use the model cox, or cluster by {option('site')}. For recurrent events, give "
    f"{option('time')}, the start of each row, to show that rows do not overlap."
)


def cluster_role(study: Study, plan: Plan, design: Design) -> tuple[Literal["site", "patient"] | None, str]:
    """Whose effects a model fits; or None, and what a model that needs clusters is told."""
    if plan.cluster is not None and getattr(study, plan.cluster) is None:
        raise InputError(f"{option('cluster')} is {plan.cluster}, so {option(plan.cluster)} is needed.")
    by_site = study.site is not None and design.target != "next-visit"
    role: Literal["site", "patient"] | None = plan.cluster or (
        "site" if by_site else None if study.patient is None else "patient"
    )
    if role == "patient" and study.outcome.rows_overlap(study.clusters[role].codes, study.time):
        if plan.cluster is not None:
            raise InputError(_OVERLAP)
        return None if study.site is None else "site", _OVERLAP
    return role, f"Give {option('site')} or {option('patient')}."


class Groupings:
    """The levels that a run's formulas name, beyond the declared sites and patients."""

    def __init__(self, study: Study, headcount: Headcount) -> None:
        self._study, self._headcount = study, headcount
        self.codes: dict[str, Ints] = {}
        self.labels: dict[str, tuple[str, ...]] = {}
        self.notes: list[Note] = []

    def specified(self, plain: Specification, effects: RandomEffects) -> Specification:
        found = [self._read(name) for name in effects.groups]
        if not effects.ordered:
            found.sort(key=lambda each: len(each[1].levels))
        levels = [found[0][0], *(self._nested(*found[0], *each, effects) for each in found[1:])]
        study = self._study
        if levels[-1].role == "patient" and study.outcome.rows_overlap(found[-1][1].codes, study.time):
            raise InputError(_OVERLAP)
        slopes = tuple(map(term_label, effects.slopes.terms))
        return replace(plain, cluster=levels[-1].key, levels=tuple(levels), slopes=slopes)

    def joined(self, rows: Rows) -> Rows:
        return replace(rows, clusters={**rows.clusters, **self.codes}, group_labels=self.labels)

    def _read(self, name: str) -> tuple[GroupLevel, Categories]:
        study = self._study
        for role, ids in study.clusters.items():
            if study.table.find(getattr(study.roles, role)) == name:
                return GroupLevel(role, name, role), ids
        check_grouping(name, self._headcount)
        level, groups = GroupLevel(f"`{name}`", name, None), study.groups(name)
        self.codes[level.key], self.labels[level.key] = groups.codes, tuple(groups.levels)
        return level, groups

    def _nested(
        self,
        outer: GroupLevel,
        around: Categories,
        inner: GroupLevel,
        within: Categories,
        effects: RandomEffects,
    ) -> GroupLevel:
        crossing, count = int(spanning(within.codes, around.codes).sum()), len(within.levels)
        if not effects.ordered and 2 * crossing > count and inner.role != "patient":
            nested, one = (
                RandomEffects(each, effects.slopes).text
                for each in ((outer.column, inner.column), (inner.column,))
            )
            raise InputError(
                f"{outer.column!r} and {inner.column!r} are crossed: most values of the second occur with several "
                f"of the first, and only nested effects can be fitted. The nearest is {nested}, which gives each pair "
                f"an effect; or {one}, with C({quoted(outer.column)}) as a term."
            )
        if crossing:
            self.notes.append(
                DesignNote.EFFECT_AT_EACH(
                    crossing=crossing, count=count, inner=inner.column, outer=outer.column
                )
            )
        level = inner._replace(key=f"{outer.key}/{inner.key}")
        self.codes[level.key], outers, inners = nested_codes(around.codes, within.codes)
        if "patient" not in (outer.role, inner.role):
            self.labels[level.key] = tuple(
                nested_label(around.levels[a], within.levels[b]) for a, b in zip(outers, inners, strict=True)
            )
        return level


def check_slopes(specification: Specification, encoding: Encoding, X: Floats, cluster: Ints) -> None:
    places, names, group = (
        encoding.places(specification.slopes),
        encoding.names(),
        specification.levels[0].column,
    )
    if len(places) > MOST_SLOPES:
        raise InputError(
            f"The random slopes make {len(places)} columns ({listed(names[j] for j in places)}), and a model can "
            f"have {MOST_SLOPES}. Give the slope to a number itself, or to one comparison, as in I(stage == 'III'), "
            "and add that as a term."
        )
    if constant := [names[j] for j in places if not spanning(cluster, X[:, j]).any()]:
        raise InputError(
            f"{constant[0]} never varies within a {group!r}, so none has a slope of its own. Take it out of the random "
            f"effects; the nearest is (1 | {quoted(group)})."
        )
