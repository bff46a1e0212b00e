"""Notes on how files and columns were read."""

from enum import unique

from sitefold.notes.note import Wording


@unique
class FileNote(Wording):
    ENCODING = "The text was read as {encoding}. If names look garbled, give {--encoding}."
    SHEET = "The sheet {sheet!r} was read."
    NOT_DATA = "Not read as data: {rows}."
    DECIMAL_COMMA_IN_FILE = "The comma was read as the decimal mark."


@unique
class ColumnNote(Wording):
    MANY_READ_AS_MISSING = "Among the columns of numbers, {spellings} was read as missing ({cells:#cell})."
    READ_AS_MISSING = "In {column!r}, {spellings} was read as missing ({rows:#row})."
    DECIMAL_COMMA = "In {column!r}, the comma was read as the decimal mark."
    PERCENTAGES = "In {column!r}, percentages were read as fractions: 50% is 0.5."
    SPELLINGS_MERGED = (
        "In {column!r}, spellings that differ only in case or spaces were read as one: {labels}."
    )
    RESPELT = "In {column!r}, other spellings were read as {labels}."
    PADDED_IDS = "In {column!r}, ids such as 7 and 007 were kept apart: {cases:#case}."
    DATE_ORDER = "In {column!r}, dates were read with the {order}."
    ONE_CLOCK = "In {column!r}, times from several zones were put on the clock of {zone}."
    MAYBE_DATES = (
        "{column!r} was read as plain numbers. If they are a spreadsheet's dates, format them as dates."
    )
    DELAY = "{column!r} was read as a delay: the {unit} after {time!r}."


@unique
class StudyNote(Wording):
    EVENT = "In {column!r}, {event!r} is the event, against {others}."
    COMPOSITE_EVENT = "In {column!r}, any of {events} is the event (a composite outcome)."
    COMPETING = (
        "In {column!r}, {event!r} is the event, and competing with it: {others}. Risks are cumulative "
        "incidences."
    )
    LATE_ENTRY = (
        "Rows are at risk only after {entry!r}. The horizon and the risks count from time 0 of {exit!r}."
    )
    COMPETING_CENSORED = (
        "In {column!r}, {event!r} is the event and {others} are censoring. Risks are those in a world "
        "without the competing event, and so higher than the real ones."
    )
    FOLLOW_UP_FROM_ENTRY = "If the rows are visits: {finding}"
    NO_OUTCOME = "Left out for lack of an outcome: {rows:#row} of {of:,}."
    NO_WEIGHT = "Left out for a weight of 0: {rows:#row}."
    WEIGHTED = (
        "Fits and measures are weighted by {column!r}, and so speak of the population that was sampled. Counts of rows "
        "and events are the sample's."
    )
    SITES_WITHOUT_OUTCOME = "Left out, as no row there has an outcome: site {sites}."
    IDS_RESTART = "Patient ids restart in each site, which makes {patients:#patient}."
    PATIENTS_AT_SEVERAL_SITES = (
        "{crossing:,} of {ids:#patient id} occur at more than one site, and each is taken as one patient. "
        "If ids restart in each site, say so with {--ids_restart}."
    )
    SAME_IN_PATIENTS = (
        "The outcome never varies within a patient. Each row is scored, so patients with more rows count for more; "
        "{--per_patient} scores each patient once."
    )
    PER_PATIENT = (
        "Each patient was scored once, by the {how} of their rows' predictions, and counts as one row."
    )
    UNMATURED = (
        "Left out, as their horizon of {horizon} had not passed when the data end: {rows:#row}. If those outcomes are "
        "final, give 0 as the {--horizon}."
    )
    TAKEN_AS_FINAL = "Every outcome is taken to be final. If recent ones may still change, give {--horizon}."
    NO_PERIOD = "The time is missing in {rows:#row}, which no period holds."
    OBSERVED_BASELINE = "No {--baseline} was given, so skill is against the observed mean, {mean:.4g}."
    NO_PREDICTION = "Left out for lack of a prediction: {rows:,} of {of:,} rows."
