"""Notes on fits and on measures."""

from enum import unique

from sitefold.notes.note import Wording


@unique
class FitNote(Wording):
    NOT_CONVERGED = "The optimiser stopped before it had converged."
    SEPARATION = (
        "Some predictors separate events from {others}, so their maximum-likelihood coefficients are infinite. "
        "They were given a weak normal prior (SD {sd} on the log {ratio} ratio for a two-valued predictor, or "
        "for two standard deviations of any other), which keeps risks away from 0 and 1."
    )
    FIRTH_SEPARATION = (
        "Some predictors separate events from non-events. Firth's penalty keeps their coefficients finite."
    )
    SEPARATING_COLUMNS = "Separating the outcomes: {columns}."
    ALIASED_COLUMNS = "Constant or collinear, so left out: {columns}."
    ONE_CLASS = (
        "{which} training row has the event, so no coefficient can be estimated. Every row gets the risk "
        "(events + 0.5) / (rows + 1)."
    )
    SIGMA_ZERO = (
        "The clusters differ no more than chance would make them, so sigma is 0. This is a valid fit."
    )
    SIGMA_UNIDENTIFIED = (
        "Sigma cannot be estimated without two clusters and a cluster of two rows, so it is taken as 0."
    )
    SOME_SIGMA_ZERO = (
        "One kind of effect varies no more than chance would make it, so its SD is 0. This is a valid fit."
    )
    SOME_SIGMA_UNIDENTIFIED = (
        "The rows cannot tell the two levels apart: that takes two outer clusters, an outer cluster with two inner "
        "ones, and an inner cluster with two rows. One SD is taken as 0."
    )
    SLOPE_UNIDENTIFIED = (
        "A predictor with a random slope varies within no cluster, or is left out, so its SD is taken as 0."
    )
    EFFECTS_SINGULAR = (
        "The clusters' effects are perfectly correlated, as happens when there are few or they differ little. This is "
        "a valid fit."
    )
    GEE_WEIGHTED = (
        "With sampling weights the working correlation is independence, as any other would bias the fit."
    )
    FEW_SAMPLED = (
        "Rows were sampled within clusters, and a cluster has fewer than {rows} on average. The clusters' spread is "
        "then overstated, and the coefficients a little. A model without their effects has no such bias."
    )
    SIGMA_CAPPED = (
        "Clusters and predictors together separate events from non-events, so sigma has no finite estimate. "
        "It was held at {sigma:g}."
    )
    FRAILTY_ZERO = (
        "The clusters differ no more than chance explains: the frailty variance is 0, as in a Cox model."
    )
    ALPHA_AT_BOUND = (
        "The estimate of alpha left the range of a stable correlation matrix, and was held at its edge."
    )
    GEE_INDEPENDENCE = (
        "The exchangeable equations did not converge, so the working correlation is independence (alpha 0)."
    )
    NO_EVENTS = "The training rows have no events, so no risk can be estimated. Train on more rows."
    SHORT_FOLLOW_UP = (
        "Follow-up in the training rows ends at {last:g}, before the horizon of {horizon:g}, so the risk by then "
        "is unknown. Choose a shorter {--horizon}, or train on longer follow-up."
    )
    SHORT_STRATUM = (
        "In {strata:#group} of strata(), follow-up in the training rows ends before the horizon of {horizon:g}, so the "
        "risk by then is unknown. Merge strata, make the column a plain term, or choose a shorter {--horizon}."
    )
    OF_RIVAL = "For the competing event {cause!r}: {note}"
    RIVAL_WITHOUT_PREDICTORS = (
        "The competing event {cause!r} is too rare for coefficients, so its hazard is the same for all."
    )
    NO_EVENT_BY_HORIZON = (
        "The training rows have no events by the horizon of {horizon:g}, so no risk can be estimated. Choose a "
        "longer {--horizon}, or train on more rows."
    )
    REGRESSION_STOOD_IN = "All training rows have the same {what}, so a regression stood in for {estimator}."
    COLUMNS_DROPPED = "The pipeline leaves out {columns}."
    NO_TRAINING_VALUE = (
        "{column!r} has no value in the training rows of fold {fold}, so its terms were left out there."
    )
    UNSEEN_CATEGORY = (
        "{column!r} is {level!r} in {rows:#test row} of fold {fold}{sites} and in none of its training rows; it "
        "was taken as {taken!r}."
    )
    IN_FOLDS = "{model}, in {folds}: {note}"
    IN_FINAL_MODEL = "{model}, final model: {note}"
    MODEL_NOT_SAVED = "The final model was not saved. {cause}"


@unique
class MeasureNote(Wording):
    DOMINANT_SITE = (
        "One site holds {share:.0%} of the rows, so the overall figures say much about that site, and their "
        "intervals are about as wide as {equivalent:.0f} sites of equal size would give."
    )
    NO_CURVE = "No calibration curve could be fitted: {reason}."
    SITE_CURVES_LIMITED = "Curves for single sites are kept for the {sites} largest only."


@unique
class SimulationNote(Wording):
    RUNS_SIGMA_ZERO = "In {count:,} of {runs:#run}, sigma was estimated as 0."
    RUNS_SEPARATED = (
        "In {count:,} of {runs:#run}, the training rows were separated, and a weak prior was used."
    )
    RUNS_SHORT_OF_ROWS = (
        "In {count:,} of {runs:#run}, the training clusters had fewer rows than were asked for, and all were "
        "used."
    )
    RUNS_GEE_FAILED = "In {count:,} of {runs:#run}, GEE did not converge, and its independence fit was used."
    RUNS_UNDEFINED = (
        "In {count:,} of {runs:#run}, too few events left a measure undefined, and it is not in the means."
    )
