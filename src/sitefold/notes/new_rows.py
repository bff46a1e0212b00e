"""Notes on the rows that a saved model is given."""

from enum import unique

from sitefold.notes.note import Wording


@unique
class NewRowsNote(Wording):
    FILLED_IN = "{column!r} is missing in {rows}, and taken as {value}."
    IMPUTED = "{column!r} is missing in {rows}, and estimated from the other predictors."
    AVERAGED_OVER = "{column!r} is missing in {rows}, so the prediction is the mean over what it could be."
    LEFT_TO_ESTIMATOR = "{column!r} is missing in {rows}, which the estimator deals with itself."
    MORE_GAPS = "Values are missing in {columns:#more column}."
    MORE_OUT_OF_RANGE = "Values lie outside the training range in {columns:#more column}."
    OUT_OF_RANGE = "{column!r} is outside the training range, about {low:g} to {high:g}, in {rows}."
    NEW_CATEGORY = (
        "{column!r} is {levels}, which training never saw, in {rows}, and taken as {taken!r}. A value that too "
        "few training patients had counts as never seen."
    )
    NOTHING_TO_LEARN = "Left out for lack of an outcome: {rows}."
    TOO_RECENT = "Left out as too recent for slow outcomes to be in: {rows:#row}."
    TAKEN_AS_COMPLETE = "Without {columns}, every row is taken to be old enough for any outcome to be known."
    NOT_YET_KNOWN = "Left out where its outcome was not known by the time of the prediction: {rows:#row}."
    TOO_FEW_TO_SAVE = (
        "What was learnt of {sites:#site} with fewer than {least:#patient} is not saved, as it would give "
        "their outcomes away. {--min_cell} sets that number."
    )
    NET_RISK = (
        "The model took competing events for censoring, so these risks hold only if those could not happen. The real "
        "ones are lower."
    )
    NO_SITE_COLUMN = "There is no column {column!r}, so each row is taken to be from an unknown site."
    NO_WEIGHTS = (
        "There is no column {column!r} of sampling weights, so the rows are taken to be a random sample."
    )
    SITE_RELEARNT = "What the model knew of site {sites} is replaced by what these rows show."
    IN_UPDATE = "Update: {note}"
    IN_UPDATE_ROWS = "Update: {note} The model file leaves this note out."
    IN_HISTORY = "History: {note}"
