"""Notes on existing models, on scores that are no risks, and on pooled results."""

from enum import unique

from sitefold.notes.note import Wording


@unique
class ExistingNote(Wording):
    OUTSIDE_DEVELOPMENT = "{model}: {column!r} lies outside the range of its development data in {rows:#row}."
    UNKNOWN_TO_MODEL = (
        "{model}: {column!r} has a category that it does not know in {rows:#row}, taken as {taken!r}."
    )
    OF_NET_RISK = (
        "The model {model} took competing events for censoring, so its risks hold only if those could not happen. It "
        "will "
        "overstate the risks that are observed here."
    )
    OWN_DATA = "{model} was fitted to this very file, so its results here are too good."
    ABSURD = "Check the equation of {model} and the units of its predictors: {finding}."
    DEVELOPMENT_BASELINE = "Skill is against the mean outcome in the development data, {mean:.4g}."
    FOLDS_CHECKED = (
        "The predictions match the {folds:#fold} of {source}. Skill is against each fold's training rows."
    )
    POOLED_WITHOUT = "Left out, as too few patients stand behind them to be shared: the results of {sites}."
    POOLED_UNCHECKED = "Nothing shows that the column {model!r} came from the same model at every site."
    POOLED_OWN_BASELINES = "Each site's skill is against its own observed mean."
    POOLED_AS_ONE = "Each file counts as one site, although those of {sites} hold several."
