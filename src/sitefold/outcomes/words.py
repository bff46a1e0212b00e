"""What a report needs to know of a kind of outcome: which metrics answer its questions, and its words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KeyMetrics:
    primary: str
    ranking: str
    """Whether higher predictions go with higher outcomes."""
    shift: str
    """Whether the predictions are right on average."""
    accuracy: str
    """The measure of a site's performance that is not about calibration."""
    skill: str
    explained: str
    """The scale-free measure that shows where a difference between models comes from."""
    within_site: tuple[str, ...] = ()
    """Shown within sites too, where models are compared."""
    unit: str | None = None
    """The metric that sets the decimals of those `in_units` of the outcome."""
    in_units: tuple[str, ...] = ()


@dataclass(frozen=True)
class Words:
    prediction: str
    baseline: str
    """What a model without predictors predicts."""
    predicted: str
    """One prediction, from its `value`, or that as a rounded `number` or a `percent`."""
    axis: str
    """What follows "Predicted" and "Observed" on a plot."""
    coefficients: str
    effect: str
    events: str = ""
    """From their `count` and their `share` of the rows."""
    had_event: str = ""
    outcome: str = "{name}"
    counted_until: str = ""


def zero_effect_words(cluster: str) -> str:
    return f" This sets the {cluster}'s effect to zero, which is not the average risk at a new {cluster}."


NET_RISK = "competing events cannot happen"
"""What a risk assumes where they were taken for censoring."""
