"""For each matter that a reporting guideline asks about, what this report supplies and what only the authors can."""

from typing import NamedTuple

from sitefold.report.view import View

_TEXT, _DATA, _DESIGN, _EXISTING = "Draft text", "Data", "Design", "Existing model"


class Supply(NamedTuple):
    """The `sections` that hold something of it, and what is `left` for the authors."""

    sections: tuple[str, ...] = ()
    left: str = ""
    applies: bool = True

    @property
    def status(self) -> str:
        if not self.applies:
            return "Not applicable"
        return "Authors" if not self.sections else "In part" if self.left else "Filled in"


def authors(left: str) -> Supply:
    return Supply((), left)


def _found(*sections: str, left: str = "", otherwise: str = "") -> Supply:
    """A section is an empty string where this report has nothing in it."""
    here = tuple(filter(None, sections))
    return Supply(here, left if here else otherwise or left)


def supplies(view: View) -> dict[str, Supply]:
    fitted, sites = view.fitted, view.has_sites
    methods = {each.method for each in view.facts.models.values()}
    updated = len(view.whole("local_updates")) > 0 or "recalibrated" in methods
    compared = len(view.models) > 1 or len(view.whole("targets")) > 0
    grouped = len(view.table("subgroups")) > 0
    existing = view.own.existing is not None
    developed = fitted and not existing
    compared_mix = existing and bool(view.table("case_mix").filter(["difference"]).notna().any(axis=None))
    thresholds = bool(view.plan.threshold or view.plan.sensitivity)
    makers, no_sites = "From the model's makers", "No sites were compared"
    return {
        "abstract": _found("Findings", left="The abstract itself"),
        "dates": _found(
            _DATA * bool(view.facts.time_span),
            left="Exact dates, and the end of follow-up",
            otherwise="The dates",
        ),
        "setting": _found(_DATA * sites, left="The kind of care, and where the centres are"),
        "preparation": _found(_DATA, left="Cleaning, harmonising, linking and checks done beforehand"),
        "outcome": _found(
            _TEXT, left="Its definition, why it was chosen, and how and when it was assessed in each group"
        ),
        "candidates": _found(_TEXT * developed, left="Why these, and any screening before this run"),
        "variables": _found(_DATA, left="How and when each was measured, and what its assessor knew"),
        "size": _found(_TEXT * bool(view.facts.sample_size), left="Why the study has this size"),
        "missing": _found(
            _TEXT, left="Why values were missing" if fitted else "How the model's makers handled them"
        ),
        "partition": _found(_TEXT * fitted, _DESIGN * fitted),
        "coding": _found(_TEXT * developed, "Model" * developed, otherwise=makers),
        "building": _found(_TEXT, left="Why this kind of model, and any choice made before this run"),
        "effects": _found(_TEXT * developed, otherwise=makers),
        "predicting": _found(
            _TEXT * fitted, _EXISTING * existing, otherwise="How the given ones were computed"
        ),
        "measures": _found(_TEXT),
        "heterogeneity": _found(_TEXT * sites, otherwise=no_sites),
        "updating": _found(_TEXT * updated, otherwise="None was run; describe any that was"),
        "imbalance": _found(
            _TEXT * view.plan.oversample,
            left="Why it was tried",
            otherwise="sitefold applied none; describe any within an estimator or before this run",
        ),
        "fairness": _found(
            "Subgroups" * grouped, left="Why these groups, and any other step", otherwise="Any step taken"
        ),
        "output": _found(
            _TEXT * developed, "Alerts" * thresholds, left="The reason for each threshold" * thresholds
        ),
        "differences": _found(_DESIGN * fitted, left="Differences in setting, eligibility and definitions"),
        "code": _found("Record", left="Where the plan and any other code can be had"),
        "flow": _found(_DATA, left="Exclusions before this file was made"),
        "characteristics": _found(_DATA, left="Any that are not in the model, such as treatments"),
        "case mix": _found(
            _DESIGN * fitted,
            _EXISTING * compared_mix,
            left="The distributions side by side" * (not compared_mix),
            otherwise="The comparison",
        ),
        "counts": _found(_DATA, _DESIGN * fitted),
        "model": _found("Model", left="Where the model's files can be had, and on what terms")
        if developed
        else _found(_EXISTING * existing, left="Cite the model"),
        "performance": _found("Performance", "Sites" * sites, "Subgroups" * grouped),
        "variation": _found("Sites" * sites, otherwise=no_sites),
        "updated": _found("Comparisons" * updated, left="The updated model", otherwise="If any was done"),
        "further": _found(
            "Subgroups" * grouped,
            "Comparisons" * compared,
            left="Any other run" if grouped else "Subgroups, and any other run",
        ),
        "supplement": _found("Record", left="Where the protocol, code and data can be had"),
    }
