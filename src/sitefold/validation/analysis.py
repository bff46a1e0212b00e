"""From a study and the user's choices to an analysis that is checked and ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sitefold.designs.audit import Audit, audit
from sitefold.designs.design import Design, make_design
from sitefold.designs.rule import TARGETS, is_temporal
from sitefold.errors import InputError, choices, option
from sitefold.measures.kinds import KINDS
from sitefold.measures.outcome import OutcomeKind
from sitefold.study.formula import Formula
from sitefold.study.formula_roles import outcome_text, study_formula
from sitefold.study.study import Study
from sitefold.validation.catalogue import make_learners, named_models
from sitefold.validation.clusters import add_cluster_facts, cluster_role
from sitefold.validation.job import Job
from sitefold.validation.learners import Best, Learner, Oversampled
from sitefold.validation.plan import NOT_OPTIONS, Plan, written_grids
from sitefold.validation.predictors import Predictors, read_predictors
from sitefold.validation.stored import versions
from sitefold.validation.training import Cases, Rules

_TEMPORAL = frozenset(filter(is_temporal, TARGETS))


@dataclass(frozen=True)
class Analysis:
    study: Study
    job: Job
    site_facts: pd.DataFrame | None
    formula: Formula  # as written, without derived columns

    @property
    def plan(self) -> Plan:
        return self.job.plan

    @property
    def design(self) -> Design:
        return self.job.rules.design

    @cached_property
    def audit(self) -> Audit:
        predictors = self.job.cases.predictors.columns()
        return audit(self.study, self.design, predictors, self.job.rules.kind.events(self.study.y))

    def for_target(self, target: str) -> "Analysis":
        """The first model under another target, with that target's own folds."""
        own: dict[str, Any] = {"target": target, "folds": None, "repeats": 1, "fold_column": None}
        own |= {"local_patients": (), "bootstrap": None}
        plan = self.plan.model_copy(
            update=own | {"compare_target": (self.design.target, *self.plan.compare_target)}
        )
        design = _design(self.study, plan)
        _check_options(self.study, plan, self.formula, design, self.job.rules.kind)
        cases = self.job.cases
        if plan.add_size or plan.add_means:
            cases, _ = _cases(self.study, plan, design, self.formula, plan.cluster)
        name, learner = next(iter(self.job.learners.items()))
        rules = replace(self.job.rules, design=design)
        learner.check(rules)
        job = replace(self.job, plan=plan, cases=cases, rules=rules, learners={name: learner})
        return replace(self, job=job)

    @cached_property
    def other_targets(self) -> list["Analysis"]:
        targets = [*self.plan.compare_target, *["random"] * self.plan.compare_random]
        return [self.for_target(target) for target in dict.fromkeys(targets) if target != self.design.target]


def draft_plan(study: Study, options: Mapping[str, Any], **fixed: Any) -> Plan:
    """The user's options, checked, with the study and the primary metric filled in."""
    if not isinstance(study, Study):
        raise InputError(
            f"Expected a Study, not a {type(study).__name__}. Make one with Study(data, outcome=...)."
        )
    for name in options:
        if name in NOT_OPTIONS or name in vars(study.roles):
            raise InputError(f"{name}= is not an option here. What describes the data is given to Study.")
    kind = KINDS[study.kind]
    primary = options.get("primary") or kind.primary
    if primary not in kind.metrics:
        raise InputError(
            f"{option('primary')} is {primary!r}, not a metric of a {kind.name} outcome. "
            f"{choices(primary, kind.metrics)}"
        )
    path = study.table.path
    data = {"data": path and str(path.absolute()), "data_sha256": study.table.sha256(), "study": study.roles}
    given = {name: value for name, value in options.items() if value is not None}
    return Plan.checked(given | data | fixed | {"primary": primary, "versions": versions()})


def prepare(
    study: Study, predictors: str | Sequence[str], model: Any = None, tune: Any = None, **options: Any
) -> Analysis:
    """Make every check that needs no fit, and settle every default."""
    plan = draft_plan(study, options)
    kind, study = KINDS[study.kind], study.for_one_run()
    formula = study_formula(study, predictors, plan.fold_column)
    study.check_available(formula.columns)
    design = _design(study, plan)
    _check_options(study, plan, formula, design, kind)
    role, remedy = cluster_role(study, plan, design)
    cases, site_facts = _cases(study, plan, design, formula, role)

    assert plan.primary is not None
    copies = plan.oversample or plan.bootstrap is not None
    rules = Rules(
        kind, design, plan.primary, study.risk_horizon, plan.impute == "iterative", copies, plan.seed
    )
    models = named_models(model)
    dtypes = _frame_dtypes(study, cases.predictors)
    learners = make_learners(models, tune, rules, remedy if role is None else None, dtypes)
    objects = {name: one for name, one in models.items() if not isinstance(one, str)}
    settled = {
        "formula": f"{outcome_text(study)} ~ {formula.text}",
        "target": design.target,
        "cluster": role,
        "model": tuple(one if isinstance(one, str) else name for name, one in models.items())
        or tuple(learners),
        "estimators": {name: " ".join(repr(one).split()) for name, one in objects.items()},
        "tune": written_grids(tune),
    }
    learners = _wrapped(learners, plan)
    design.notes += dict.fromkeys(note for learner in learners.values() for note in learner.check(rules))
    site, patient = study.site, study.patient
    job = Job(
        plan.model_copy(update=settled),
        cases,
        rules,
        learners,
        None if site is None else site.codes,
        () if site is None else tuple(site.levels),
        None if patient is None else patient.codes,
    )
    analysis = Analysis(study, job, site_facts, formula)
    # Building these can refuse the input, which must happen before the plan is put on record.
    _ = cases.encoder.matrix, analysis.other_targets
    return analysis


def _cases(
    study: Study, plan: Plan, design: Design, formula: Formula, role: str | None
) -> tuple[Cases, pd.DataFrame | None]:
    cluster = None if role is None else getattr(study, role).codes
    columns, site_facts = read_predictors(formula, study.predictor, study.rows), None
    if plan.add_size or plan.add_means:
        formula, site_facts = add_cluster_facts(study, plan, design, formula, columns, role)
    cases = Cases(formula, columns, study.y, study.follow_up, study.time, cluster, np.arange(study.n))
    return cases, site_facts


def _design(study: Study, plan: Plan) -> Design:
    timing: dict[str, Any] = {"cuts": plan.cut, "every": plan.every, "window": plan.window, "gap": plan.gap}
    target = plan.target or ("future" if study.site is None and study.time is not None else "new-site")
    # The time options may be meant for a target that this one is compared with.
    if target not in _TEMPORAL and _TEMPORAL.intersection(plan.compare_target):
        timing = {}
    return make_design(
        study,
        KINDS[study.kind].strata(study.y),
        target=plan.target,
        folds=plan.folds,
        repeats=plan.repeats,
        fold_column=plan.fold_column,
        seed=plan.seed,
        **timing,
    )


def _check_options(study: Study, plan: Plan, formula: Formula, design: Design, kind: OutcomeKind) -> None:
    site = study.roles.site
    if site and design.holds_out_sites and study.table.find(site) in formula.columns:
        raise InputError(
            f"The site {site!r} is a predictor, but a new site has no coefficient. Leave it out of the "
            "formula; the model random-intercept gives each site an effect."
        )
    if plan.oversample and kind.name != "binary":
        raise InputError(f"{option('oversample')} is for a binary outcome, and this one is {kind.name}.")
    if plan.bootstrap and design.temporal:
        raise InputError(
            f"Resampling says nothing of later patients, so {option('bootstrap')} cannot serve the target "
            f"{design.target}. Leave it out, or choose new-patient or new-site as the {option('target')}."
        )
    if plan.local_patients:
        if design.target != "new-site" or study.site is None:
            raise InputError(f"{option('local_patients')} needs the target new-site, not {design.target}.")
        people = np.arange(study.n) if study.patient is None else study.patient.codes
        largest = int(pd.Series(people).groupby(study.site.codes).nunique().max())
        if max(plan.local_patients) >= largest:
            raise InputError(
                f"{option('local_patients')} is {max(plan.local_patients)}, and the largest site has {largest} "
                "patients, so none would be left to score. Give a smaller number."
            )
    if plan.baseline:
        raise InputError(f"{option('baseline')} is for scoring predictions made elsewhere. Leave it out.")


def _frame_dtypes(study: Study, predictors: Predictors) -> dict[str, str]:
    """The dtypes of categories by which a pipeline may select them, as in the user's own frame."""
    names = () if study.table.path else predictors.categories
    dtypes = {name: str(study.table.column(name).dtype) for name in names}
    return {name: dtype for name, dtype in dtypes.items() if dtype in ("category", "object")}


def _wrapped(learners: dict[str, Learner], plan: Plan) -> dict[str, Learner]:
    asked = learners
    if plan.oversample:
        asked = {f"{name}+oversample": Oversampled(learner) for name, learner in learners.items()}
    if plan.choose_best and len(asked) < 2:
        raise InputError(f"{option('choose_best')} needs two or more models to choose from.")
    best: dict[str, Learner] = {"best": Best(asked)} if plan.choose_best else {}
    return best | asked | learners
