"""One report from the results that sites scored at home and sent without their rows.

Each site's own estimates, and so `two_stage`, are exact. All else is measured on stand-in rows, which reproduce the
counts and means of the narrow groups that each site sent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sitefold.arrays import Floats
from sitefold.errors import InputError, listed, option
from sitefold.files.table import name_key
from sitefold.measures.evaluate import evaluate
from sitefold.measures.inference.meta import two_stage
from sitefold.measures.scored import Scored
from sitefold.notes.existing import ExistingNote
from sitefold.notes.note import Note
from sitefold.outcomes.kinds import KINDS
from sitefold.outcomes.outcome import Outcome
from sitefold.results.facts import ModelFacts, Step
from sitefold.results.results import Results
from sitefold.results.tables import TableName, by_model, known_tables, stacked_tables
from sitefold.validation.external.case_mix import expected_auc, with_differences

MOST_ROWS = 50_000_000
_GROUPED = "from the sites' grouped rows"
_NEED_TIMES = ("harrell_c", "uno_c")
_OF_THE_MODEL: tuple[TableName, ...] = ("coefficients", "parameters")
Sent = Mapping[str, Results]


def pool_results(given: Sequence[tuple[str, Results]], level: float) -> Results:
    """`given` has each file's results beside a name for it."""
    given = [(name, results.at_first_horizon) for name, results in given]
    _check_alike(given)
    names = _site_names(given)
    sent = {name: each for name, (_, each) in zip(names, given, strict=True) if "risk_groups" in each.tables}
    if len(sent) < 2:
        raise InputError(
            f"Pooling needs two results of score on risks, each of at least {option('min_cell')} patients."
        )
    first = next(iter(sent.values()))
    pooled = {name: _pool_model(sent, place, level) for place, name in enumerate(first.facts.models)}
    tables = stacked_tables({name: tables for name, (tables, _) in pooled.items()})
    models, leader = {name: facts for name, (_, facts) in pooled.items()}, next(iter(pooled.values()))[1]
    sizes = {
        name: getattr(leader, name) for name in ("rows", "events", "patients", "event_patients", "sites")
    }
    flow = pd.DataFrame([dict(step) for each in sent.values() for step in each.facts.flow])
    steps = [Step(stage=stage, reason=reason, rows=rows) for (stage, reason), rows in _flow(flow).items()]
    facts = first.facts.model_copy(
        update=sizes
        | {"data": "the data", "input_sites": len(given), "time_span": None, "earlier_primaries": ()}
        | {"flow": tuple(steps), "models": models, "pooled": tuple(sent)}
    )
    study = replace(first.plan.study, site="site", horizon=first.plan.study.horizons[:1])
    return Results(
        plan=replace(first.plan, data=None, data_sha256=None, target="new-site", level=level, study=study),
        summary=tables.pop("summary"),
        sites=tables.pop("sites"),
        folds=first.folds,
        tables=known_tables(tables | {"characteristics": _characteristics(sent), "flow": _flow_table(steps)}),
        facts=facts,
        notes={"data": _notes(sent, [name for name in names if name not in sent])},
    )


def _identity(results: Results) -> dict[str, Any]:
    facts, horizon = results.facts, next(iter(results.facts.models.values())).horizon
    return {
        "outcomes": (facts.outcome_kind, name_key(facts.outcome_column), (facts.event_label or "").lower()),
        "horizons": horizon if horizon else facts.horizon,
        "competing events": (results.plan.study.competing, bool(facts.competing_events)),
        "levels of scoring": results.plan.per_patient,
        "models": [each.existing.sha256 if each.existing else name for name, each in facts.models.items()],
    }


def _check_alike(given: Sequence[tuple[str, Results]]) -> None:
    (first, wanted), seen = given[0], dict[Any, str]()
    for name, results in given:
        if results.facts.design is not None or results.facts.pooled:
            raise InputError(
                f"{name} is not from score. Each site should run: sitefold score DATA --existing MODEL."
            )
        if results.plan.study.weights:
            raise InputError(
                f"{name} has sampling weights, which the grouped rows that sites share cannot carry. Pool each site's "
                "estimate and standard error as a table instead."
            )
        for what, own in _identity(results).items():
            if own != _identity(wanted)[what]:
                raise InputError(
                    f"{first} and {name} are for different {what}. Each site must score the same model file, with "
                    "the same outcome column, event, horizon and options."
                )
        groups = results.tables.get("risk_groups", pd.DataFrame()).select_dtypes("number").round(9)
        for key in filter(None, [results.plan.data_sha256, groups.to_numpy(float).tobytes()]):
            if key in seen:
                raise InputError(f"{seen[key]} and {name} are results for the same data. Leave one out.")
            seen[key] = name
    if sum(each.facts.rows for _, each in given) > MOST_ROWS:
        raise InputError(f"These results are for over {MOST_ROWS:,} rows, which is the limit. Pool fewer.")


def _site_names(given: Sequence[tuple[str, Results]]) -> list[str]:
    """Each file's one site, where that tells them apart; or else the files' own names."""
    labels = [list(each.sites["site"].unique()) for _, each in given]
    own = [found[0] if len(found) == 1 else name for found, (name, _) in zip(labels, given, strict=True)]
    for names in (own, [name for name, _ in given]):
        if len(set(names)) == len(names):
            return names
    return [f"{name} ({number})" for number, (name, _) in enumerate(given, 1)]


def _of_model(sent: Sent, place: int, name: TableName) -> dict[str, pd.DataFrame]:
    """Sites may call the same model by different names."""
    tables = {
        site: (each.tables[name], list(each.facts.models)[place])
        for site, each in sent.items()
        if name in each.tables
    }
    found = {
        site: table[table["model"] == model].drop(columns="model") for site, (table, model) in tables.items()
    }
    return {site: table for site, table in found.items() if len(table)}


def _pool_model(sent: Sent, place: int, level: float) -> tuple[dict[str, pd.DataFrame], ModelFacts]:
    first, own = (
        next(iter(sent.values())),
        [list(each.facts.models.values())[place] for each in sent.values()],
    )
    kind, groups, estimates = (
        KINDS[first.facts.outcome_kind],
        *(_of_model(sent, place, name) for name in ("risk_groups", "as_one_site")),
    )
    if len(groups) < len(sent) or [int(each["n"].sum()) for each in groups.values()] != [
        each.rows for each in own
    ]:
        raise InputError(
            "Some results lack their groups of risks, or are damaged. Score risks, and send them again."
        )
    prediction, y = (np.concatenate(part) for part in zip(*map(_stand_ins, groups.values()), strict=True))
    sizes = [each.rows for each in own]
    baseline = np.repeat([each["baseline"].iloc[0] for each in estimates.values()], sizes)
    if first.facts.skill_against is None and first.plan.baseline is None:
        baseline = np.full(len(y), y.mean())
    outcome = kind.blank(own[0].horizon).known_by_horizon(y)
    scored = Scored(outcome, prediction, baseline, np.repeat(np.arange(len(own)), sizes), list(sent))
    found = evaluate(scored, level=level, thresholds=first.plan.threshold, min_cell=first.plan.min_cell)
    sites = by_model(estimates, "site").drop(columns="baseline")
    tables = found.tables | {"summary": _summary(found.summary, sites, kind, level), "sites": sites}
    if "concordance" in tables:
        tables["concordance"] = tables["concordance"][~tables["concordance"]["metric"].isin(_NEED_TIMES)]
    for name in _OF_THE_MODEL:
        if same_everywhere := list(_of_model(sent, place, name).values()):
            tables[name] = same_everywhere[0]
    if mixes := _of_model(sent, place, "case_mix"):
        tables["case_mix"] = with_differences(_together(pd.concat(mixes.values()), "n"))

    def total(name: str) -> int | None:
        counts = [getattr(each, name) for each in own]
        return None if None in counts else sum(counts)

    counts = ("rows", "events", "patients", "event_patients", "censored_before_horizon")
    facts: dict[str, Any] = dict(own[0]) | found.facts | {name: total(name) for name in counts}
    facts["expected_auc"] = expected_auc(prediction) if kind.family.gives_risks else None
    facts["largest_censoring_weight"] = max(each.largest_censoring_weight or 0 for each in own) or None
    return tables, ModelFacts(**facts)


def _stand_ins(groups: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each row's prediction and outcome. A group whose rows were all censored takes its site's ratio of the two."""
    sizes, predicted = groups["n"].to_numpy(), groups["predicted"].to_numpy()
    known = groups["observed"].notna().to_numpy()
    ratio = (sizes * groups["observed"]).sum() / ((sizes * predicted)[known].sum() or 1)
    mean = np.where(known, groups["observed"], np.clip(ratio * predicted, 0, 1))
    place = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    if "sd" not in groups:
        events = np.diff(np.round(np.cumsum(sizes * mean)), prepend=0)
        return np.repeat(predicted, sizes), (place < np.repeat(events, sizes)).astype(np.float64)
    scores = ndtri((place + 0.5) / np.repeat(sizes, sizes))
    spread = groups["sd"].to_numpy() / np.sqrt(
        np.add.reduceat(scores**2, np.cumsum(sizes) - sizes) / sizes + 1e-300
    )
    return np.repeat(predicted, sizes), np.repeat(mean, sizes) + scores * np.repeat(spread, sizes)


def _summary(summary: pd.DataFrame, sites: pd.DataFrame, kind: type[Outcome], level: float) -> pd.DataFrame:
    rows = []
    for row in summary.to_dict("records"):
        if row["scope"] == "two_stage":
            metric, own = kind.metrics[row["metric"]], sites[sites["metric"] == row["metric"]]
            values, errors = own["estimate"].to_numpy(float), own["se"].to_numpy(float)
            exact = two_stage(values, errors, metric.pooling_scale, level, metric.range)
            rows.append(row | vars(exact) | {"note": exact.note or row["note"]})
        elif row["metric"] in _NEED_TIMES:
            rows.append(
                {"metric": row["metric"], "scope": row["scope"], "note": "it needs the rows; see two_stage"}
            )
        else:
            rows.append(row | {"note": "; ".join(filter(None, [row["note"], _GROUPED]))})
    return pd.DataFrame(rows).astype({"k": "Int64"})


def _together(table: pd.DataFrame, weight: str) -> pd.DataFrame:
    """Over the sites: counts are summed, and means and SDs pooled from those that show them."""
    keys, size = ["variable", "level"], table[weight].where(table["mean"].notna(), 0)
    moments = table.assign(
        size=size, total=size * table["mean"], squares=size * (table["mean"] ** 2 + table["sd"] ** 2)
    )
    groups = moments.groupby(keys, sort=False)
    sums = groups[["size", "total", "squares", *table.columns.intersection(["n", "missing"])]].sum(
        min_count=1
    )
    mean = sums["total"] / sums["size"]
    sd = np.sqrt((sums["squares"] / sums["size"] - mean**2).clip(lower=0))
    pooled = groups.first().assign(mean=mean, sd=sd, **{name: sums[name] for name in sums.columns[3:]})
    return pooled.reset_index()[table.columns]


def _characteristics(sent: Sent) -> pd.DataFrame:
    """A category that a site does not name is blank there."""
    parts = {site: each.tables["characteristics"].query("site == ''") for site, each in sent.items()}
    outcome = next(iter(parts.values()))["variable"].iloc[0]
    parts = {
        site: part.replace({"variable": {part["variable"].iloc[0]: outcome}}) for site, part in parts.items()
    }
    table = pd.concat([part.assign(site=site) for site, part in parts.items()], ignore_index=True)
    counts = table.drop_duplicates(["site", "variable"])[["site", "variable", "n", "missing"]]
    grid = table[["variable", "level"]].drop_duplicates().merge(counts, on="variable")
    table = grid.merge(table[["site", "variable", "level", "mean", "sd"]], "left")[table.columns]
    overall = _together(table.assign(seen=table["n"] - table["missing"]), "seen").drop(columns="seen")
    joined = pd.concat([overall.assign(site=""), table], ignore_index=True)
    return joined.iloc[
        joined.groupby(["variable", "level"], sort=False).ngroup().argsort(kind="stable")
    ].reset_index(drop=True)


def _flow(steps: pd.DataFrame) -> dict[Any, int]:
    totals = steps.groupby(["stage", "reason"], sort=False)["rows"].sum()
    order = ("input", "left_out", "analysed", "untested", "tested")
    return dict(sorted(totals.to_dict().items(), key=lambda item: order.index(item[0][0])))  # type: ignore[index]


def _flow_table(steps: Sequence[Step]) -> pd.DataFrame:
    return pd.DataFrame([(step.words, step.rows) for step in steps], columns=["step", "rows"])


def _notes(sent: Sent, left_out: Sequence[str]) -> list[Note]:
    first = next(iter(sent.values()))
    notes = [ExistingNote.POOLED_WITHOUT(sites=listed(left_out, most=12))] if left_out else []
    notes += [
        ExistingNote.POOLED_UNCHECKED(model=name)
        for name, each in first.facts.models.items()
        if not each.existing
    ]
    if first.facts.skill_against is None and first.plan.baseline is None:
        notes.append(ExistingNote.POOLED_OWN_BASELINES())
    if several := [site for site, each in sent.items() if (each.facts.sites or 1) > 1]:
        notes.append(ExistingNote.POOLED_AS_ONE(sites=listed(several)))
    kept = ExistingNote.OWN_DATA.code, ExistingNote.ABSURD.code
    return notes + [
        Note(f"{site}: {note}", note.code, note.values)
        for site, each in sent.items()
        for note in each.notes.get("data", [])
        if note.code in kept
    ]
