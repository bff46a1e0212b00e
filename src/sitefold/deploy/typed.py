"""An equation that a user has typed from a paper, as a model."""

import ast
import math
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from sitefold.columns.durations import Duration
from sitefold.columns.labels import Categories
from sitefold.deploy.model import Model
from sitefold.errors import InputError
from sitefold.features.encoder import Encoder
from sitefold.features.formula import Formula, parse_formula
from sitefold.features.formula_terms import IsLevel, leaves
from sitefold.features.levels import OTHER
from sitefold.features.predictors import read_predictors
from sitefold.features.preparation import Preparation
from sitefold.imputation.imputations import learn_gaps
from sitefold.learners.equation import Equation
from sitefold.models.prediction import Response
from sitefold.models.response import LinearResponse, LogisticResponse
from sitefold.models.survival.response import HazardResponse
from sitefold.outcomes.binary import Binary
from sitefold.outcomes.continuous import Continuous
from sitefold.outcomes.outcome import Outcome
from sitefold.outcomes.time_to_event import TimeToEvent
from sitefold.storage.reading import first_fault
from sitefold.storage.values import Record, need
from sitefold.study.rows import Predictors, Rows
from sitefold.study.study import Study

_AS_PRINTED = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}", "--**")


class EquationFile(Record):
    name: Annotated[str, Field(min_length=1)] | None = None
    link: Literal["logit", "identity", "cloglog"]
    linear_predictor: str
    baseline_survival: Annotated[float, Field(gt=0, lt=1)] | None = None
    horizon: str | float | None = None

    @model_validator(mode="after")
    def _suits_its_link(self) -> Self:
        given = self.baseline_survival is not None, self.horizon is not None
        need(self.link != "cloglog" or all(given), "A Cox equation needs baseline_survival, and its horizon.")
        need(self.link == "cloglog" or not given[0], 'baseline_survival goes with link = "cloglog".')
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except ValueError as error:
            fault = first_fault(error) if isinstance(error, ValidationError) else f"{error}."
            raise InputError(f"{path} is no valid equation file. {fault}") from None

    @property
    def expression(self) -> str:
        return " ".join(self.linear_predictor.translate(_AS_PRINTED).split())

    def as_risk(self, study: Study) -> Self:
        """An identity link for a binary outcome means that the expression is the risk itself."""
        if self.link != "identity" or not study.outcome.family.gives_risks:
            return self
        formula = _formula(self, study)
        risks = Encoder(formula, read_predictors(formula, study.predictor, study.rows)).matrix
        if not 0 < risks.min() <= risks.max() < 1:
            raise InputError(
                f"With the link identity, {self.expression:.60} must give risks between 0 and 1, and it does not. "
                'For log odds, write link = "logit"; for percentages, divide by 100.'
            )
        log_odds = f"log(({self.expression}) / (1 - ({self.expression})))"
        return self.model_copy(update={"link": "logit", "linear_predictor": log_odds})

    @property
    def outcome(self) -> Outcome:
        if self.link == "cloglog":
            return TimeToEvent.blank(Duration.parse(self.horizon or 0).length)
        return Binary.blank() if self.link == "logit" else Continuous.blank()


@dataclass(frozen=True)
class Typed:
    """`predictors` are the study's, with the categories that the equation does not name as one."""

    model: Model
    predictors: Predictors


def typed_model(file: EquationFile, source: str, study: Study, min_cell: int) -> Typed:
    """A paper says nothing of gaps, so what they could hold is learnt from the study's predictors, without outcomes."""
    try:
        formula = _formula(file, study)
        predictors = _as_named(formula, read_predictors(formula, study.predictor, study.rows))
        encoder = Encoder(formula, predictors)
        _ = encoder.matrix
    except InputError as error:
        raise InputError(f"In the equation of {source}: {error}") from None
    pooled = tuple(name for name, column in predictors.categories.items() if column.levels[-1] == OTHER)
    encoding, outcome = replace(encoder.whole, pooled=pooled), file.outcome
    gaps = learn_gaps(Rows.of(study, predictors), encoding, min_cell)
    intercept = math.log(-math.log(file.baseline_survival)) if file.baseline_survival else 0.0
    equation = Equation(Preparation(encoding), outcome, intercept, (1.0,), _response(file), gap_model=gaps)
    name = file.name or Path(source).stem
    return Typed(
        Model(name=name, study=study.roles, cluster=None, n=study.n, predictor=equation, ranges={}),
        predictors,
    )


def _formula(file: EquationFile, study: Study) -> Formula:
    formula = parse_formula(f"I({file.expression})", study.table)
    if len(formula.factors) != 1 or formula.factors[0].transform:
        raise InputError("Its brackets do not match. Write one sum, such as -5.1 + 0.06*age.")
    if file.link != "cloglog" and _lacks_intercept(formula.factors[0].argument):
        raise InputError(
            "It has no intercept. Add the paper's constant; or, if there really is none, start with '0 +'."
        )
    return formula


def _lacks_intercept(expression: str) -> bool:
    """Whether it has coefficients, and no constant beside them. Names that Python could not read stand as x."""
    pending = [ast.parse(re.sub(r"`[^`]*`|[^\W\d][\w.]*\.[\w.]*", "x", expression), mode="eval").body]
    has_coefficients = False
    while pending:
        match pending.pop():
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                pending += [left, right]
            case term if not any(isinstance(node, ast.Name) for node in ast.walk(term)):
                return False
            case ast.BinOp(_, ast.Mult() | ast.Div(), _):
                has_coefficients = True
    return has_coefficients


def _as_named(formula: Formula, predictors: Predictors) -> Predictors:
    found = [leaf for leaf in leaves(formula.factors[0].expression) if isinstance(leaf, IsLevel)]
    categories = {}
    for name, column in predictors.categories.items():
        named = [level for level in column.levels if IsLevel(name, level) in found]
        place = [named.index(level) if level in named else len(named) for level in column.levels]
        levels = (*named, OTHER) if len(named) < len(column.levels) else tuple(named)
        categories[name] = Categories(np.array([*place, -1])[column.codes], levels)
    return replace(predictors, categories=categories)


def _response(file: EquationFile) -> Response:
    """Only the baseline at the horizon is known. Until then it is taken to rise evenly, which only `update` uses."""
    if horizon := file.outcome.risk_horizon:
        return HazardResponse(0.0, horizon, (0.0, horizon), (0.0, 1.0), (0.0, 1.0))
    return LogisticResponse() if file.link == "logit" else LinearResponse(0.0, 0.0)
