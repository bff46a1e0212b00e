"""Methods: what was done about missing values."""

from collections.abc import Iterator

from sitefold.errors import listed
from sitefold.notes.design import Unused
from sitefold.outcomes.methods import Ensemble
from sitefold.report.paper.phrases import ask, quoted
from sitefold.report.paper.references import Citations
from sitefold.report.sections.missing import gaps
from sitefold.report.view import View

_EXCLUSIONS: dict[str, str] = {
    Unused.NO_OUTCOME: "Rows with a missing outcome were excluded.",
    Unused.TOO_RECENT: "Rows that were too recent for all their outcomes to be known were excluded.",
    Unused.NO_PREDICTION: "Rows without a prediction were excluded.",
}
_CHAINED = "a single value from chained regressions on the other predictors"


def incomplete_predictors(view: View) -> int:
    """The table of characteristics has no room for all the predictors of wide data."""
    if not view.undescribed:
        return len(gaps(view))
    return int((view.whole("readings").query("role == 'predictor'")["missing"] > 0).sum())


def handling(view: View, cite: Citations) -> Iterator[str]:
    models = view.facts.models
    given = not view.fitted and not all(each.existing for each in models.values())
    yield from (_EXCLUSIONS[step.reason] for step in view.facts.flow if step.reason in _EXCLUSIONS)
    if not incomplete_predictors(view):
        yield (
            ask("say how missing predictor values were handled when the predictions were made")
            if given or view.facts.pooled
            else "No predictor value was missing in the rows analysed."
        )
        return
    fitted = [
        name
        for name, each in models.items()
        if view.fitted and each.method not in ("existing", "recalibrated")
    ]
    native = [name for name in fitted if models[name].keeps_gaps or view.plan.impute == "none"]
    filled = [name for name in fitted if name not in native and not _is_imputed(view, name)]

    def for_models(names: list[str]) -> str:
        return "Missing" if names == view.models else f"For {listed(map(quoted, names), most=12)}, missing"

    if len(native) + len(filled) < len(fitted):
        yield from _multiple(view, cite)
    if filled:
        how = _CHAINED if view.plan.impute == "iterative" else "the median"
        yield (
            f"{for_models(filled)} numerical values were replaced by {how}"
            ", and missing categories by the most common one, as learnt from each training set without the outcome."
        )
    if native:
        yield f"{for_models(native)} values were not imputed, but passed to the estimator, which handled them itself."
    for name, facts in models.items():
        if not facts.existing:
            continue
        if not facts.existing.source.endswith(".toml") and not facts.existing.source.startswith("the column"):
            yield f"The model {quoted(name)} handled missing values by the procedure saved with it, as it would in use."
        elif any(column in (facts.formula or column) for column in gaps(view).index):
            yield (
                f"Where an input of {quoted(name)} was missing, its prediction was averaged over the distribution "
                "of that input given the other predictors, estimated without the outcomes."
            )
    yield ask("give the reasons why values were missing")


def _is_imputed(view: View, name: str) -> bool:
    method = view.facts.models[name].method
    is_regression = method != "estimator" and not isinstance(view.kind.methods.get(method), Ensemble)
    return view.plan.impute == "multiple" and is_regression


def _multiple(view: View, cite: Citations) -> Iterator[str]:
    facts = view.facts
    levels = ["site"] * bool(facts.sites) + ["patient"] * (facts.patients not in (None, facts.rows))
    yield (
        "We assumed that predictor values were missing at random, and used multiple imputation by chained "
        f"equations{cite('chained-equations')} within each training set."
    )
    yield (
        "Each incomplete predictor had an ordinal or logistic regression on the others"
        + f", with random effects for {listed(levels)}" * bool(levels)
        + ". Draws were weighted by the likelihood of the outcome, which made them compatible with the prediction "
        f"model{cite('compatible-imputation')}, and were matched to observed values."
    )
    if count := max(each.imputations for each in facts.models.values()):
        rule = ", a number based on the fraction of missing information, and the folds used fewer"
        yield f"The final fit used {count} imputations{rule * (not view.plan.imputations)}."
    yield f"Estimates were combined by Rubin's rules{cite('rubin')}."
    yield (
        "For a test row with missing values, the prediction was averaged over the distribution of those values "
        "given the other predictors; the outcome was not used."
    )
