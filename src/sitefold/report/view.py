"""Look-ups in a finished result, and the names that the report gives to what it finds."""

import math
from functools import cached_property
from typing import Any

import pandas as pd

from sitefold.designs.rule import holds_out_sites
from sitefold.errors import counted, listed
from sitefold.measures.curves.departures import CURVE_LABELS
from sitefold.measures.metric import Metric
from sitefold.notes.note import Note
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.words import NET_RISK, Words
from sitefold.report.vocabulary import Vocabulary
from sitefold.report.wording import Axis, Estimate, capital, in_sentence, percent, places_for
from sitefold.results.facts import Sizes, StudyFacts
from sitefold.results.results import Results, Topic
from sitefold.results.tables import TableName
from sitefold.study.rows import MOST_DESCRIBED
from sitefold.validation.sharing.cells import TOGETHER

# Who the model is for, as a title ends and as a label stands alone.
TARGETS = {
    "new-site": ("at a new site", "New sites"),
    "new-patient": ("in new patients", "New patients"),
    "future": ("in future patients", "Future patients"),
    "future-all": ("in all future patients", "All future rows"),
    "next-visit": ("at a patient's next visit", "Next visits"),
    "new-site-future": ("at a new site, in the future", "New sites, later"),
    "random": ("under a random split of rows", "Random split"),
}
UPDATES = {
    "none": "No update",
    "site-effect": "Site effect",
    "intercept": "Intercept",
    "slope": "Intercept and slope",
}
_FINE_METRICS = ("brier", "log_loss")


class View:
    """One model's side of a result: the first, unless another is named."""

    def __init__(self, results: Results, model: str | None = None) -> None:
        self.all_horizons, results = results, results.at_first_horizon
        self.results, self.facts, self.plan = results, results.facts, results.plan
        self.models = list(self.facts.models)
        self.model = self.models[0] if model is None else model
        self.own = self.facts.models[self.model]
        self.kind = KINDS[self.facts.outcome_kind]
        self.metrics, self.key, self.words = self.kind.metrics, self.kind.key, self.kind.words
        self.primary = self.metrics[str(self.plan.primary)]
        self.target = str(self.plan.target)
        self.fitted = self.facts.design is not None
        self.level = f"{100 * self.plan.level:g}%"
        self._summary = {
            (row["model"], row["metric"], row["scope"]): row
            for row in records(results.summary.astype({"k": float}))
        }

    def table(self, name: TableName) -> pd.DataFrame:
        """A table's rows for this model. Empty if the result has no such table."""
        table = self.whole(name)
        return table[table["model"] == self.model] if "model" in table else table

    def whole(self, name: TableName) -> pd.DataFrame:
        return self.results.tables.get(name, pd.DataFrame())

    def notes(self, *topics: Topic) -> list[Note]:
        return [note for topic in topics for note in self.results.notes.get(topic, [])]

    def row(self, metric: str, scope: str = "overall", model: str | None = None) -> dict[Any, Any]:
        """A row of the summary; empty if there is none."""
        return self._summary.get((model or self.model, metric, scope), {})

    def estimate(self, metric: str, scope: str = "overall", model: str | None = None) -> Estimate:
        return self.read(metric, self.row(metric, scope, model))

    def in_hand(self, metric: str, scope: str = "overall") -> Estimate:
        """With the interval for more patients of the same sites."""
        row = self.row(metric, scope)
        return self.read(
            metric, row | {end: row.get(f"in_hand_{end}", row[end]) for end in ("lower", "upper")}
        )

    def read(self, metric: str, row: dict[Any, Any], value: str = "estimate") -> Estimate:
        return Estimate.of(
            (row.get(name, math.nan) for name in (value, "lower", "upper")), self.places[metric]
        )

    def difference(self, row: dict[Any, Any]) -> Estimate:
        """A row of the comparison. Paired differences are often finer than the metric's own rounding."""
        found = self.read(row["metric"], row, "difference")
        needed = places_for(max(abs(found.value), (found.upper - found.lower) / 2), 1)
        return found._replace(places=min(max(found.places, needed), found.places + 3))

    def next_site(self, metric: str, scope: str = "within_site") -> Estimate:
        """The prediction interval."""
        row = self.row(metric, scope)
        return Estimate.of(
            (row.get(name, math.nan) for name in ("estimate", "pi_lower", "pi_upper")), self.places[metric]
        )

    @cached_property
    def places(self) -> dict[str, int]:
        """Each metric's decimal places: the usual number, or up to two more if its interval needs them."""
        places = {}
        for name in self.metrics:
            usual = 3 if name in _FINE_METRICS else 2
            if self.key.unit and name in self.key.in_units:
                usual = places_for(self.row(self.key.unit)["estimate"])
            width = self.row(name)["upper"] - self.row(name)["lower"]
            places[name] = min(max(usual, places_for(width / 2, 1) if width > 0 else 0), usual + 2)
        return places | dict.fromkeys(CURVE_LABELS, places[self.key.unit] if self.key.unit else 3)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """`site`, `n` and `events`, in the order of the sites."""
        return self.by_site(self.primary.name)[["site", "n", "events"]]

    def by_site(self, metric: str) -> pd.DataFrame:
        sites = self.results.sites
        return sites[(sites["model"] == self.model) & (sites["metric"] == metric)].reset_index(drop=True)

    @cached_property
    def undescribed(self) -> int:
        """How many predictors the tables of the patients have no room for."""
        readings = self.whole("readings")
        return max(int((readings["role"] == "predictor").sum()) - MOST_DESCRIBED, 0) if len(readings) else 0

    @property
    def tested_sites(self) -> int:
        return self.own.sites or 0

    @property
    def has_sites(self) -> bool:
        return self.tested_sites > 1 and len(self.sites) > 0

    @property
    def new_sites(self) -> bool:
        return holds_out_sites(self.target)

    @property
    def two_stage_shown(self) -> bool:
        return self.has_sites and self.own.two_stage_shown

    @property
    def key_metrics(self) -> list[Metric]:
        """The three that the forest plots show."""
        return [self.metrics[name] for name in (self.key.accuracy, self.key.shift, "slope")]

    @property
    def compared_metrics(self) -> list[Metric]:
        """The primary metric, and then those that show where a difference in it comes from."""
        others = self.key.explained, self.key.shift, "slope"
        return [self.metrics[name] for name in dict.fromkeys([self.primary.name, *others])]

    @cached_property
    def watched(self) -> list[Metric]:
        """Those of `key_metrics` that the predictions allow."""
        return [metric for metric in self.key_metrics if self.estimate(metric.name).defined]

    def by_model(self, name: TableName, most: int = 6) -> dict[str, pd.DataFrame]:
        """This model's rows first."""
        groups = sorted(self.whole(name).groupby("model", sort=False), key=lambda each: each[0] != self.model)
        return {str(model): table for model, table in groups[:most]}

    @property
    def skill(self) -> Metric:
        return self.metrics[self.key.skill]

    @property
    def levels(self) -> tuple[str, ...]:
        """Those at which the model has effects, or would have: the outer first."""
        return self.own.groups or (str(self.plan.cluster),)

    @cached_property
    def spoken(self) -> Vocabulary:
        columns = {"readings": ["column"], "characteristics": ["site", "level"], "subgroups": ["level"]}
        names = [
            name
            for table, own in self.results.tables.items()
            for column in columns.get(table, ())
            for name in own[column].dropna().unique()
        ]
        names = [name for name in names if name != TOGETHER]
        alone = self.facts.patients in (None, self.facts.rows)
        return Vocabulary(
            self.plan.study.site_word,
            alone,
            [*names, *self.models, *self.facts.labels.values(), self.facts.data],
        )

    def label(self, column: str) -> str:
        """What the report calls a column."""
        return self.facts.labels.get(column, column)

    def site_name(self, site: str) -> str:
        """A site as a heading, where a bare number would puzzle."""
        return f"Site {site}" if site.isdigit() else site

    @property
    def design_words(self) -> str:
        return "" if self.facts.design is None else self.facts.design.description

    @property
    def has_events(self) -> bool:
        return bool(self.words.events)

    @property
    def within_site_metrics(self) -> list[str]:
        """Those that are compared within sites too."""
        return list(self.key.within_site) * self.has_sites

    @property
    def axis(self) -> Axis:
        return Axis(
            " net risk" if self.plan.study.competing == "censor" else self.words.axis,
            percent=self.kind.family.gives_risks,
        )

    @property
    def outcome(self) -> str:
        """Such as 'status = dead by 365d'."""
        label = self.facts.event_label
        event = "" if label in (None, "", "1", "True") else f" = {label}"
        label = self.label(self.facts.outcome_column)
        name = f"\N{LEFT DOUBLE QUOTATION MARK}{label}{event}\N{RIGHT DOUBLE QUOTATION MARK}"
        words = self.words.outcome.format(name=name, horizon=horizon_words(self.facts.horizon or ""))
        return words + f" (if {NET_RISK})" * (self.plan.study.competing == "censor")

    @property
    def title(self) -> str:
        if not self.fitted:
            what = "an existing model" if self.own.existing else "given predictions"
            return f"{'Pooled validation' if self.facts.pooled else 'Validation'} of {what} of {self.outcome}"
        return f"Predicting {self.outcome} {TARGETS[self.target][0]}"

    @property
    def subtitle(self) -> str:
        others = f", beside {listed(self.models[1:], most=4)}" if len(self.models) > 1 else ""
        how = f", {counted(len(self.results.folds), 'fold')}" if self.fitted else ""
        what = (
            f"Model: {self.model}{others}. Target: {self.target}{how}."
            if self.fitted
            else f"{'Model' if self.own.existing else 'Predictions'}: {self.model}{others}."
        )
        if self.own.rows == self.facts.rows:
            return f"{what} {capital(data_words(self.facts))}."
        return f"{what} Scored{_source(self.facts, ' in {}')}: {size_words(self.own, self.words)}."


def spread_label(metric: Metric) -> str:
    """The metric on the scale of its variance between sites."""
    scale = metric.pooling_scale.name
    return in_sentence(metric.label) if scale == "identity" else f"{scale} {in_sentence(metric.label)}"


def horizon_words(horizon: str) -> str:
    return f"time {horizon}" if horizon.replace(".", "").isdigit() else horizon


def size_words(counts: Sizes, words: Words) -> str:
    """Such as '920 rows at 4 sites, with 509 events (55.3%)'. Where patients repeat, each counts once."""
    patients, sites, events = counts.patients, counts.sites, counts.events
    size = counted(counts.rows, "patient" if patients == counts.rows else "row")
    size += (f" of {counted(patients, 'patient')}" if patients and patients != counts.rows else "") + (
        f" at {counted(sites, 'site')}" if sites else ""
    )
    if events is None:
        return size
    if counts.event_patients not in (None, events):
        return f"{size}; {counted(counts.event_patients or 0, 'patient')} {words.had_event}"
    return f"{size}, with " + words.events.format(
        count=counted(events, "event"), share=percent(events / counts.rows, 1)
    )


def _source(facts: StudyFacts, template: str) -> str:
    return "" if facts.data == "the data" else template.format(facts.data)


def data_words(facts: StudyFacts) -> str:
    return f"data: {_source(facts, '{}, ')}{size_words(facts, KINDS[facts.outcome_kind].words)}"


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.to_dict("records")
