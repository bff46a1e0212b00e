"""Notes on the folds and their audit, and the reasons for which rows and folds go unused."""

from enum import StrEnum, unique

from sitefold.notes.note import Wording


@unique
class Unused(StrEnum):
    """Why a row neither trains nor is tested."""

    NO_OUTCOME = "no outcome"
    NO_PREDICTION = "no prediction"
    NO_WEIGHT = "a weight of 0"
    NO_TIME = "time is missing"
    BEFORE_FIRST_CUT = "before the first cut"
    BEFORE_WINDOW = "before the window"
    LABEL_NOT_KNOWN = "label not yet known"
    IN_GAP = "in the gap"
    TOO_RECENT = "too recent for slow labels to be in"
    AFTER_PERIOD = "after the test period"
    EARLIER_AT_HELD_OUT_SITE = "earlier row of a held-out site"
    LATER_AT_TRAINING_SITE = "later row of a training site"
    SEEN_AT_HELD_OUT_SITE = "patient seen at a held-out site"
    RETURNING_PATIENT = "patient seen in training"
    NEW_PATIENT = "patient not seen in training"
    ON_NEITHER_SIDE = "on neither side"


@unique
class Lack(StrEnum):
    """Why a fold cannot be used."""

    TRAINING_ROWS = "nothing to train on"
    TEST_ROWS = "nothing to test on"
    EVENT_BY_HORIZON = "no training event by the horizon"
    FOLLOW_UP = "no training row followed to the horizon"


@unique
class DesignNote(Wording):
    DEFAULT_TARGET = "The target is {target}, as {reason}; {--target} chooses another."
    FOLLOW_UP_UNITS = (
        "To censor it at each cut, follow-up is taken to be in {units}. If it is not, convert it."
    )
    EARLY_LABELS = "The label time is before the row's own time in {rows:#row}."
    NO_LABEL_TIME = "The label time is missing in {rows:#row}; such rows never train."
    HORIZON_AS_LABEL_TIME = "The label time is missing in {rows:#row}; the horizon stands in for it."
    DELAY_DEPENDS_ON_OUTCOME = (
        "How soon a label is known depends on the outcome: after {delay}, {share:.0%} of the labels of "
        "{stratum} were in, and {other_share:.0%} of the others."
    )
    UNSTRATIFIED_REPEATS = (
        "There are few ways to share the outcomes evenly, so in {uneven:,} of the {repeats:,} repeats the "
        "folds are not stratified."
    )
    FOLDS_SKIPPED = "Skipped {count:#fold} with {lack}: {folds}."
    NO_TIME = "The time is missing in {rows:#row}, which no fold trains or tests on."
    EVENTS_IN_ONE_UNIT = "Only one {unit} has events, so the fold that holds it out has none to train on."
    EVENTS_IN_FEW_UNITS = (
        "Only {units:,} {unit}s have events, so at least {empty:,} of the {folds:,} folds test none. At most "
        "{units:,} folds could each have one."
    )
    RARE_CATEGORIES = (
        "In {column!r}, {count:#value} that fewer than {min_cell:,} training patients have went unnamed, and "
        "counted as {taken!r}. {--min_cell} sets that number."
    )
    NO_EARLY_STOPPING = (
        "{estimator} runs all its iterations: its automatic early stopping would split rows at random, and "
        "cannot be given other folds where it stands."
    )
    LOCAL_UPDATING = (
        "Local updating is scored on {rows:#row} that no update used, in the {used:,} of {sites:#site} with "
        "more than {patients:#patient}."
    )
    RETRAINING = (
        "The version +frozen is built once, at the first cut. The version +sliding is rebuilt at each cut, on the "
        "latest {window} of rows that can be used."
    )
    EFFECT_AT_EACH = (
        "{crossing:,} of the {count:,} values of {inner!r} occur in more than one {outer!r}, and have a separate "
        "effect in each."
    )
    EFFECTS_UNUSED = "The random effects in the formula are not part of {models}."
    UPDATES_REFUSED = "In {updates:#update} follow-up was too short, so the predictions stayed as they were."


@unique
class AuditNote(Wording):
    """The code of a leak is the audit's column that counts it."""

    SHARED_ROWS = "In {folds}, the very same rows are on both sides."
    SHARED_PATIENTS = "In {folds}, patients are on both sides, so the scores are not those for new patients."
    SHARED_SITES = "In {folds}, sites are on both sides, so the scores are not those for a new site."
    FUTURE_ROWS = "In {folds}, some training rows are not earlier than the first test row."
    LABELS_NOT_KNOWN = (
        "In {folds}, some training labels were not yet known at the time of the first test row."
    )
    IDENTICAL_ROWS = (
        "In {folds}, a training row has the same predictors and outcome as a test row ({rows:#test row}), more "
        "often than chance explains. Look for duplicates, undeclared patients, or oversampling before the split."
    )
    NO_TRAINING_ROWS = "In {folds}, there is nothing to train on."
    NO_TEST_ROWS = "In {folds}, there is nothing to test on."
    NO_TRAINING_EVENTS = "In {folds}, the training rows hold no events."
    ONLY_TRAINING_EVENTS = "In {folds}, the training rows hold only events."
    EXTRAPOLATION = (
        "In {flagged:,} of {folds:#fold} the test rows differ so much from the training rows that the model is "
        "extrapolating: {examples}."
    )
    UNSEEN_CATEGORIES = (
        "Some test rows have a category that no training row has: {levels}. sitefold takes it as a rare one."
    )
