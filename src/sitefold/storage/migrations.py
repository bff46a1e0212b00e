"""The steps from each stored format to the next. They work on plain data, and know nothing of today's classes."""

from collections.abc import Callable
from typing import Any

FORMAT = 2
Content = dict[str, Any]

_METHODS = {"logistic", "linear", "firth", "ridge", "lasso", "gee", "forest", "boosting", "cox"}
_METHODS |= {"random-intercept", "random-intercept:zero", "random-intercept:zeger", "frailty", "frailty:zero"}
_STAGES = {
    "in the input": "input",
    "left out": "left_out",
    "analysed": "analysed",
    "never tested": "untested",
    "tested": "tested",
    "in the final model": "final",
}
# The audit's findings, which the report must tell apart, by words that only their sentences had.
_LEAKS = {
    "shared_rows": "the very same rows are on both sides",
    "shared_patients": "patients are on both sides",
    "shared_sites": "sites are on both sides",
    "future_rows": "not earlier than the first test row",
    "labels_not_known": "not yet known at the time",
    "identical_rows": "same predictors and outcome",
}


def migrated(noun: str, content: Content) -> Content:
    try:
        for step in _STEPS[content["format"] - 1 :]:
            content = step[noun](content)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"A part of it is missing or misshapen: {error}.") from None
    return content | {"format": FORMAT}


def _notes_from_1(sentences: list[str]) -> list[Content]:
    codes = (next((code for code, words in _LEAKS.items() if words in text), "text") for text in sentences)
    return [{"code": code, "values": {}, "text": text} for code, text in zip(codes, sentences, strict=True)]


def _plan_from_1(plan: Content) -> Content:
    return {"impute": "simple"} | plan | {"as_format_1": True}


def _model_from_1(model: Content) -> Content:
    if model.get("equation") and "obstacle" in (response := model["equation"]["response"]):
        response["inestimable"] = response.pop("obstacle") or None
    return model | {"notes": _notes_from_1(model.get("notes", []))}


def _results_from_1(results: Content) -> Content:
    """Format 1 kept the kind of each model in its name, and the flow of rows in the words of a table."""
    facts, plan, flow = results["facts"], results["plan"], results["tables"]["flow"]
    results["plan"] = _plan_from_1(plan)
    steps = [step.partition(": ") for step in flow["step"]["values"]]
    facts["flow"] = [
        {"stage": _STAGES[stage], "reason": reason, "rows": rows}
        for (stage, _, reason), rows in zip(steps, flow["rows"]["values"], strict=True)
    ]
    followed = facts["outcome_kind"] == "time-to-event"
    results["plan"] |= {"censoring": "km" if followed else None, "min_cell": 1}
    facts["outcome_column"] = (
        facts["outcome"].removesuffix(")").rpartition(", ")[2] if followed else facts["outcome"]
    )
    for name, model in facts["models"].items():
        plain = name.removesuffix("+oversample") if plan["oversample"] else name
        method = plain if plain in _METHODS and plain not in plan["estimators"] else "estimator"
        if name == "best" and plan["choose_best"]:
            method = "best"
        model["method"] = "given" if plan["prediction"] else method
        model["oversamples"] = None if plain == name else plain
        model["zero_effects"] = method.endswith(":zero")
        model["notes"] = _notes_from_1(model["notes"])
    return results | {"notes": {topic: _notes_from_1(notes) for topic, notes in results["notes"].items()}}


_STEPS: list[dict[str, Callable[[Content], Content]]] = [
    {"plan": _plan_from_1, "model": _model_from_1, "results": _results_from_1},
]
