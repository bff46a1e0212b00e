"""A hazards model's risk, as words and arithmetic that can be worked by hand."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from sitefold.models.prediction import Effects
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.outcomes.words import zero_effect_words


def written_risk(
    effects: Effects, horizons: Sequence[float], cluster: str, columns: Sequence[str]
) -> tuple[str, list[str]]:
    if isinstance(effects.response, IncidenceResponse):
        return _in_steps(effects, horizons, cluster, columns)
    response = cast(HazardResponse, effects.response)
    words = (
        "The constant includes the baseline hazard up to the horizon, so the risk by then follows directly."
    )
    levels = np.interp(horizons, response.times, response.baseline) if len(horizons) > 1 else [1.0]
    if others := [
        f"{np.log(level):+.6f} for {time:g}"
        for time, level in zip(horizons, levels, strict=True)
        if level != 1
    ]:
        words += f" For the other horizons, add to LP: {'; '.join(others)}."
    if not effects.uses_clusters:
        return words + zero_effect_words(cluster) * response.clustered, ["risk = 1 - exp(-exp(LP))"]
    variance = f"{response.variance:.8g}"
    averaged = f"{words} For a new {cluster} it is averaged over the gamma frailty."
    return averaged, [f"risk = 1 - (1 + {variance} * exp(LP))^(-1 / {variance})"]


def _in_steps(
    effects: Effects, horizons: Sequence[float], cluster: str, columns: Sequence[str]
) -> tuple[str, list[str]]:
    response = cast(IncidenceResponse, effects.response)
    causes, cuts = len(response.causes) + 1, len(response.cuts)
    names = ["LP", *(f"LP{k + 1}" for k in range(1, causes))]
    labels = [
        label for name in names for label in (name, *(f"{name}_until_{cut:g}" for cut in response.cuts))
    ]
    lines = []
    for place, (label, form) in enumerate(zip([*labels[1:], "stratum"], response.forms, strict=False), 1):
        start = (
            names[place // (cuts + 1)]
            if place % (cuts + 1) and place < len(labels)
            else f"{form[0] + (label == 'stratum'):.8g}"
        )
        terms = (
            f"   {'-' if b < 0 else '+'} {abs(b):.8g} * {x}"
            for b, x in zip(form[1:], columns, strict=True)
            if b
        )
        lines += [f"{label} = {start}", *terms, ""]
    ends, rises = response.at(max(horizons)).steps(horizons)
    heads = [
        f"B{k + 1}" + f"[{s + 1}]" * (response.strata > 1)
        for k in range(causes)
        for s in range(response.strata)
    ]
    lines.append("".join(f"{each:>12}" for each in ("step ends", *heads)))
    lines += [
        "".join(f"{value:12.6g}" for value in (end, *rise.ravel()))
        for end, rise in zip(ends, rises, strict=True)
    ]
    lines.append("")
    for k, (name, variance) in enumerate(
        zip(names, response.variances * effects.uses_clusters, strict=True), 1
    ):
        total = f"sum(B{k} * exp({name}))"
        lines.append(
            f"H{k} = " + (f"log(1 + {variance:.8g} * {total}) / {variance:.8g}" if variance else total)
        )
    words = "The table has the rise of each baseline hazard in each step of time, and H sums it over the steps so far."
    words += " Use the column of the patient's stratum." * (response.strata > 1)
    words += " In a step that ends by the time in its name, use the LP of that name." * bool(cuts)
    words += f" The logarithm averages over the frailty of a new {cluster}." * effects.uses_clusters
    if causes == 1:
        return words, [*lines, "risk = 1 - exp(-H1), at the horizon"]
    rivals = ", ".join(
        f"{name} is for {cause!r}" for name, cause in zip(names[1:], response.causes, strict=True)
    )
    whole = " + ".join(f"H{k + 1}" for k in range(causes))
    lines += [
        f"S = exp(-({whole}))",
        f"risk = sum of (fall in S) * (rise in H1) / (rise in {whole}), up to the horizon",
    ]
    return f"Each competing event has its own: {rivals}. {words}", lines
