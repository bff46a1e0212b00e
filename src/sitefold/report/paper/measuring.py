"""Methods: the measures of performance, their uncertainty, and the software."""

from collections.abc import Iterator

from sitefold.errors import counted, listed
from sitefold.report.paper.participants import enters_late
from sitefold.report.paper.phrases import all_of, ask, measure, named
from sitefold.report.paper.references import Citations
from sitefold.report.view import View
from sitefold.report.wording import capital

DISCRIMINATION, CALIBRATION = ("auc", "harrell_c", "uno_c"), ("oe", "citl", "slope")
_SOURCES = {"harrell_c": "harrell", "uno_c": "uno"}
_LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}


def measured(view: View) -> dict[str, list[str]]:
    """By aspect of performance, the metrics that these predictions allowed."""
    known = [name for name in view.metrics if view.estimate(name).defined]
    aspects = {
        "discrimination": [name for name in DISCRIMINATION if name in known],
        "calibration": [name for name in CALIBRATION if name in known],
        "overall accuracy": [name for name in known if name not in (*DISCRIMINATION, *CALIBRATION)],
    }
    return {aspect: names for aspect, names in aspects.items() if names}


def baseline_words(view: View) -> str:
    """What skill is measured against."""
    if view.plan.baseline:
        return "the given baseline prediction"
    own = "training set" if view.fitted or view.facts.skill_against else "validation data"
    whose = "development data" if view.facts.skill_against == "development" else own
    return f"assigning everyone the overall {view.words.baseline} in the {whose}"


def measures(view: View, cite: Citations) -> Iterator[str]:
    def explained(name: str) -> str:
        if name == "oe":
            return "the ratio of observed to expected events (O:E ratio)"
        return measure(view, name) + (cite(_SOURCES[name]) if name in _SOURCES else "")

    yield f"The primary measure of performance was {measure(view, view.primary.name)}."
    if earlier := view.facts.earlier_primaries:
        names = (measure(view, name) if name in view.metrics else name for name in earlier)
        yield f"It was changed after an earlier analysis, which had used {listed(names)}."
    aspects = [
        f"{aspect}{cite('calibration') if aspect == 'calibration' else ''} by {listed(map(explained, metrics))}"
        for aspect, metrics in measured(view).items()
    ]
    if aspects:
        yield f"We assessed {all_of(aspects)}."
    if view.estimate(view.skill.name).defined:
        yield (
            f"{capital(measure(view, view.skill.name))} was the proportional reduction in squared "
            f"error compared with {baseline_words(view)}."
        )
    if len(view.table("calibration_curve")):
        scale = "the logit of the predicted risk" if view.kind.family.gives_risks else "the prediction"
        yield (
            f"The calibration curve was a restricted cubic spline in {scale} (a line, where data were sparse), "
            f"summarised by the integrated calibration index (ICI){cite('ici')}."
        )
    if len(view.table("decision_curve")):
        yield f"Clinical utility was assessed as net benefit, by decision curve analysis{cite('decision-curve')}."
    thresholds = [f"{100 * each:.4g}%" for each in view.plan.threshold]
    if thresholds and len(view.table("thresholds")):
        which = "risk thresholds" if len(thresholds) > 1 else "a risk threshold"
        yield f"We estimated sensitivity, specificity and predictive values at {which} of {all_of(thresholds)}."
        yield ask("justify each threshold")
    if wanted := view.plan.sensitivity:
        yield (
            f"A threshold for {100 * wanted:g}% sensitivity was learnt on the inner folds of each training set, and "
            "applied to its test rows."
        )
    if view.own.expected_auc is not None:
        yield (
            "The discrimination to be expected from the case mix alone, if all risks were correct, was estimated by "
            f"the model-based concordance{cite('case-mix')}."
        )
    if how := view.plan.per_patient:
        yield f"Each patient was evaluated once, by the {'maximum' if how == 'max' else how} of their predictions."
    if view.row("slope", "stacked"):
        yield (
            "Pooling the predictions of different folds biases discrimination and the calibration slope. For these "
            "and the calibration curve, each fold's predictions were therefore shifted on the scale of the linear "
            "predictor to a common level, without using the test outcomes."
        )


def censoring(view: View, cite: Citations) -> Iterator[str]:
    if view.own.horizon is None:
        return
    by_site = (view.facts.sites or 0) > 1
    yield (
        "Performance was assessed at the prediction horizon, with inverse probability of censoring "
        f"weights{cite('censoring')}."
    )
    if enters_late(view):
        yield f"The weights were product-limit estimates that also allowed for late entry{cite('late-entry')}."
    elif view.plan.censoring == "km":
        yield f"Censoring was estimated by the Kaplan-Meier method{' within each site' * by_site}."
    else:
        yield f"Censoring was modelled by Cox regression on the predictions{', stratified by site' * by_site}."
    if view.estimate("slope").defined:
        yield "The calibration slope came from a weighted logistic regression of the status at the horizon."
    if view.facts.competing_events:
        yield (
            f"Patients with a competing event before the horizon counted as controls{cite('competing-concordance')}, "
            f"and observed risks over time were Aalen-Johansen estimates{cite('aalen-johansen')}."
        )


def uncertainty(view: View, cite: Citations) -> Iterator[str]:
    units = counted(view.own.units, view.own.unit)
    if view.own.unit == "site":
        yield (
            f"The {view.level} confidence intervals (CIs) of overall performance treated the {units} as a sample of "
            "possible sites, and so included the variation between them."
        )
    else:
        yield (
            f"The {view.level} confidence intervals (CIs) of overall performance were based on influence functions "
            f"(the linearised jackknife), with the {units} as independent units."
        )
    if view.has_sites:
        yield (
            "Performance within sites was summarised by a random-effects mean over all of them, with the "
            "between-site variance estimated by restricted maximum likelihood and a modified Hartung-Knapp "
            f"interval{cite('hartung-knapp')}."
        )
        if any(view.next_site(name).interval for name in view.metrics):
            yield f"Heterogeneity was expressed as a {view.level} prediction interval for the true value at a new site."
    if view.two_stage_shown:
        yield f"We also pooled the sites' own estimates by a conventional two-stage meta-analysis{cite('two-stage')}."
    if view.facts.pooled:
        yield "Curves, and all pooled estimates but the two-stage ones, were computed from the grouped data."
    if len(view.whole("comparison")):
        yield "Models were compared by paired differences in the same rows, without adjustment for multiplicity."
    if len(groups := view.table("subgroups")):
        columns = (subgroup_column(view, name) for name in groups["column"].unique())
        yield (
            f"We assessed performance in subgroups by {all_of(columns)}, and compared each group with the mean of "
            "the others, with Bonferroni's correction."
        )
        yield ask("say whether the subgroups were prespecified")
    if len(view.table("drift")):
        yield (
            "We assessed performance by period, and tested for a change after each period in turn, with a correction "
            "for multiple testing."
        )


def subgroup_column(view: View, column: str) -> str:
    return "type of patient" if column == "(patient)" else named(view, column)


def software(view: View, cite: Citations) -> Iterator[str]:
    versions = view.plan.versions
    python = f" in Python {versions['python']}" if "python" in versions else ""
    words = f"We used sitefold {versions.get('sitefold', '')}".strip() + python
    # Every run records scikit-learn, whether or not a model came from it.
    learnt = {each.method for each in view.facts.models.values()} & {"estimator", "forest", "boosting"}
    used = [name for name in (*["scikit-learn"] * bool(learnt), *_LIBRARIES) if name in versions]
    libraries = [f"{_LIBRARIES.get(name, name)} {versions[name]}{cite(name)}" for name in used]
    yield words + f", with {listed(libraries)}" * bool(libraries) + "."
    clustered = ["tripod-cluster"] * view.has_sites
    guides = "TRIPOD+AI" + " and TRIPOD-Cluster" * view.has_sites
    yield ask(
        f"say where the code, data and protocol are available, and whether reporting follows {guides}"
        + cite("tripod-ai", *clustered)
    )
