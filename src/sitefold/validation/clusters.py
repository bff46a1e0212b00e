"""Whose effects a model fits."""

from typing import Literal

from sitefold.designs.folds import Design
from sitefold.errors import InputError, option
from sitefold.results.plan import Plan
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
