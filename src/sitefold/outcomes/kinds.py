"""The kinds of outcome, by the name that stored files give them."""

from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.time_to_event import TimeToEvent

KINDS: dict[str, type[Outcome]] = {"binary": Binary, "continuous": Continuous, "time-to-event": TimeToEvent}
# Where kinds share a metric's name, the first kind's stands.
METRICS = {name: metric for kind in reversed(KINDS.values()) for name, metric in kind.metrics.items()}
