"""From a study and the user's choices to an analysis that is checked and ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats
from sitefold.columns.block import joined
from sitefold.columns.durations import Duration
from sitefold.columns.labels import Categories
from sitefold.deploy.codebook import Codebook
from sitefold.designs.audit.audit import Audit, audit
from sitefold.designs.design import default_target, make_design
from sitefold.designs.folds import Design
from sitefold.designs.maturity import extract_wait, span
from sitefold.designs.order import RowOrder
from sitefold.designs.rule import TARGETS, is_temporal
from sitefold.errors import InputError, choices, listed, option
from sitefold.features.cluster_facts import add_cluster_facts
from sitefold.features.formula import Formula
from sitefold.features.identifiers import check_identifiers
from sitefold.features.predictors import read_predictors
from sitefold.headcount import Headcount
from sitefold.learners.cache import Cache, Specification
from sitefold.learners.catalogue import make_candidates, refined, wrapped
from sitefold.learners.learner import Contender
from sitefold.learners.retraining import with_less_past
from sitefold.learners.training import Rules
from sitefold.notes.data import StudyNote
from sitefold.notes.design import DesignNote
from sitefold.notes.new_rows import NewRowsNote
from sitefold.options.analysis import Choices
from sitefold.options.option import values_of
from sitefold.results.plan import Plan
from sitefold.storage.reading import versions
from sitefold.study.rows import Predictors, Rows
from sitefold.study.study import Study
from sitefold.validation import gaps
from sitefold.validation.breakdown.calendar import periods_of_design
from sitefold.validation.breakdown.patients import check_scoring_level
from sitefold.validation.breakdown.reading import read_subgroups
from sitefold.validation.clusters import Groupings, check_slopes, cluster_role
from sitefold.validation.entries import Asked, read_entries
from sitefold.validation.external.existing import Existing, on_record, read_existing
from sitefold.validation.job import Job

_TEMPORAL = frozenset(filter(is_temporal, TARGETS))


@dataclass(frozen=True)
class Analysis:
    """`others` are the first candidate's jobs under other targets, with those targets' own folds."""

    study: Study
    job: Job
    site_facts: pd.DataFrame | None = None
    others: list[Job] = field(default_factory=list)
    existing: Sequence[Existing] = ()
    scores: Mapping[str, Floats] = field(default_factory=dict)
    """Given columns that are no risks, as they were read."""
    skill_against: Literal["development", "folds"] | None = None
    subgroups: Mapping[str, Categories] = field(default_factory=dict)
    period_starts: Floats | None = None

    @property
    def plan(self) -> Plan:
        return self.job.plan

    @property
    def design(self) -> Design:
        return self.job.rules.splits

    @cached_property
    def predictors(self) -> Predictors:
        """Those that some formula uses; or, where nothing is fitted, that an existing model does."""
        if self.existing and not any(each.specification.formula.terms for each in self.job.candidates):
            numbers = {name: x for each in self.existing for name, x in each.predictors.numbers.items()}
            levels = {name: x for each in self.existing for name, x in each.predictors.categories.items()}
            return Predictors(numbers, levels, self.study.rows)
        names = [
            name for candidate in self.job.candidates for name in candidate.specification.formula.columns
        ]
        return self.job.rows.predictors.only(names)

    def at(self, horizon: Duration) -> Self:
        """For measuring at a further horizon."""
        return replace(self, study=self.study.at(horizon), job=self.job.at(horizon.length))

    @cached_property
    def audit(self) -> Audit:
        return audit(self.study, self.design, self.predictors, self.plan.min_cell)


def draft_plan(study: Study, options: object) -> Plan:
    """The `Choices` among the options, with the study and the primary metric filled in."""
    if not isinstance(study, Study):
        raise InputError(
            f"Expected a Study, not a {type(study).__name__}. Make one with Study(data, outcome=...)."
        )
    outcome, path, chosen = study.outcome, study.table.path, values_of(options, Choices)
    primary = chosen["primary"] = chosen["primary"] or outcome.key.primary
    if primary not in outcome.metrics:
        raise InputError(
            f"{option('primary')} is {primary!r}, not a metric of a {outcome.kind} outcome. "
            f"{choices(primary, outcome.metrics)}"
        )
    data = None if path is None else str(path.absolute())
    chosen["as_format_1"] = isinstance(options, Plan) and options.as_format_1
    return Plan(data=data, data_sha256=study.table.sha256(), study=study.roles, versions=versions(), **chosen)


def ripe(study: Study, *, live: bool = False) -> Study:
    """Without the rows that have an outcome only because it came quickly.

    In data that are known to be `live`, no row counts until its horizon has passed, whatever its outcome says.
    """
    wait, notes = extract_wait(study.outcome, study.time, study.label_time, study.horizon, dated=study.dated)
    if study.time is None:
        return study
    recent, delay = wait.too_recent(study.time), wait.hold_back
    notes = [*notes, NewRowsNote.TOO_RECENT(rows=recent.sum())] * bool(recent.any())
    if live and study.horizon and not study.outcome.censored_at_cuts:
        end = np.fmax.reduce(
            study.time if study.label_time is None else study.label_time, initial=study.last_time
        )
        if (young := (study.horizon.after(study.time) > end) & ~recent).any():
            notes.append(StudyNote.UNMATURED(rows=young.sum(), horizon=str(study.horizon)))
            recent, delay = recent | young, max(delay, study.horizon.length)
    if not recent.any():
        return study
    if recent.all():
        raise InputError(
            f"Slow outcomes take {span(delay, study.dated)} to be known, and no row is that old. Run this later."
        )
    study = study.without_recent(recent)
    study.notes += notes
    return study


def prepare(
    study: Study,
    predictors: Asked,
    plan: Plan,
    model: Any = None,
    tune: Any = None,
    existing: Any = None,
    trusted: Sequence[str] = (),
) -> Analysis:
    """Make every check that needs no fit, and settle every default of a draft plan."""
    study = study.for_one_run()
    if not is_temporal(plan.target or ("new-patient" if plan.fold_column else default_target(study)[0])):
        # A design in time waits for labels by itself.
        study = ripe(study)
    entries, names, plan = read_entries(study, predictors, model, tune, plan)
    if not (entries or (existing and plan.recalibrate)):
        raise InputError(
            f"There is nothing to fit. Give a {option('formula')}, or {option('existing')} with "
            f"{option('recalibrate')}. To validate an existing model as it stands, use score."
        )
    if plan.recalibrate and not existing:
        raise InputError(f"{option('recalibrate')} needs a model to recalibrate. Give {option('existing')}.")
    subgroups = read_subgroups(study, plan.subgroup)
    check_scoring_level(study, plan, subgroups)
    order = RowOrder.as_given(study.n) if plan.as_format_1 else RowOrder.of(study)
    used = [name for entry in entries for name in entry.formula.columns]
    design = _design(study, plan, used, order)
    level, no_clusters = cluster_role(study, plan, design)
    earlier = read_existing(
        study, existing, names, plan.min_cell, new_sites=design.holds_out_sites, trusted=trusted
    )
    plan = on_record(replace(plan, target=design.target, cluster=level), earlier)
    headcount = Headcount(plan.min_cell, None if study.patient is None else study.patient.codes)
    groupings = Groupings(study, headcount)

    def job_for(plan: Plan, design: Design, first_only: bool = False) -> tuple[Job, pd.DataFrame | None]:
        columns, read, site_facts = Predictors({}, {}, study.rows), list[tuple[Formula, Predictors]](), []
        for entry in entries:
            plain = study.plain_predictors(list(filter(None, entry.formula.bare)))
            own, terms = read_predictors(entry.formula, study.predictor, study.rows, plain), entry.formula
            check_identifiers(terms, own, headcount, entry.swept)
            if plan.add_size or plan.add_means:
                terms, own, facts = add_cluster_facts(study, plan, design, terms, own, level, headcount)
                site_facts += [] if facts is None else [facts]
            columns = (
                Predictors(
                    joined(columns.numbers, own.numbers), columns.categories | own.categories, study.rows
                )
                if read
                else own
            )
            read.append((terms, own))
        found, dtypes = dict[str, Contender](), _frame_dtypes(study, columns)
        for entry, (terms, own) in zip(entries, read, strict=True):
            specification = Specification(terms, level, plan.min_cell, _other_readings(own, columns))
            mixed = None if entry.effects is None else groupings.specified(specification, entry.effects)
            made = make_candidates(
                entry.models, entry.tune, study.outcome, specification, no_clusters, plan.seed, dtypes, mixed
            )
            if mixed and (without := [each.name for each in made if each.specification is not mixed]):
                groupings.notes.append(DesignNote.EFFECTS_UNUSED(models=listed(without)))
            found |= {each.name: each for each in made}
        named = [found[name] for name in names]
        plan = replace(
            plan,
            impute=gaps.method(plan, named, columns),
            versions=plan.versions | versions(each for one in named for each in one.learner.libraries),
        )
        standing = [each for one in earlier for each in one.contenders(plan.recalibrate)]
        candidates = wrapped(refined(named, plan, study.outcome), standing, plan, study.outcome)
        if first_only:
            candidates = candidates[:1]
        elif plan.retraining:
            window = study.duration(plan.window, "window") if plan.window else None
            candidates += with_less_past(candidates[0], design, window)
        copies = plan.oversample or plan.bootstrap is not None
        rules = Rules(design, str(plan.primary), plan.seed, plan.impute, plan.imputations, copies)
        if plan.sensitivity and not first_only:
            design.check_inner()
        design.notes += dict.fromkeys(note for each in candidates for note in each.learner.check(rules))
        design.notes += dict.fromkeys(groupings.notes)
        job = Job(plan, Cache(groupings.joined(Rows.of(study, columns))), rules, candidates)
        return job, pd.concat(site_facts, axis=1).loc[
            :, lambda each: ~each.columns.duplicated()
        ] if site_facts else None

    job, site_facts = job_for(plan, design)
    groups = [level.column for each in job.candidates for level in each.specification.named_levels]
    job = replace(
        job,
        codebook=Codebook.of(study, job.rows.predictors, plan.min_cell, groups),
        arrays=study.table.columns.arrays,
    )
    # Building a matrix can refuse the input, which must happen before the plan is put on record.
    for each in job.candidates:
        encoder, own = job.cache[each.specification].encoder, each.specification
        each.learner.check_columns(encoder, own)
        if own.slopes:
            check_slopes(own, encoder.whole, encoder.matrix, job.rows.clusters[str(own.cluster)])
    others = [
        job_for(other, _design(study, other, used, order), first_only=True)[0] for other in _other_plans(plan)
    ]
    starts = periods_of_design(design)
    return Analysis(study, job, site_facts, others, earlier, subgroups=subgroups, period_starts=starts)


def _other_readings(own: Predictors, everyones: Predictors) -> frozenset[tuple[str, str]]:
    if own is everyones:
        return frozenset()
    return frozenset(
        (name, reading)
        for reading in ("numbers", "categories")
        for name in getattr(everyones, reading)
        if (name in own.numbers or name in own.categories) and name not in getattr(own, reading)
    )


def _other_plans(plan: Plan) -> list[Plan]:
    targets = dict.fromkeys([*plan.compare_target, *["random"] * plan.compare_random])
    own_folds = replace(
        plan,
        folds=None,
        repeats=1,
        fold_column=None,
        local_patients=(),
        bootstrap=None,
        sensitivity=None,
        importance=False,
    )
    compared = str(plan.target), *plan.compare_target
    return [
        replace(own_folds, target=target, compare_target=compared)
        for target in targets
        if target != plan.target
    ]


def _design(study: Study, plan: Plan, columns: Sequence[str], order: RowOrder) -> Design:
    elsewhere = bool(_TEMPORAL.intersection(plan.compare_target))
    # With retraining, the window is the sliding candidate's alone.
    splitting = replace(plan, window=None) if plan.retraining else plan
    design = make_design(
        study, splitting, plan.target, plan.seed, order=order, times_used_elsewhere=elsewhere
    )
    site = study.roles.site
    if site and design.holds_out_sites and study.table.find(site) in columns:
        raise InputError(
            f"The site {site!r} is a predictor, but a new site has no coefficient. Leave it out of the "
            "formula; the model random-intercept gives each site an effect."
        )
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
    return design


def _frame_dtypes(study: Study, predictors: Predictors) -> dict[str, str]:
    """The dtypes of categories by which a pipeline may select them, as in the user's own frame."""
    names = () if study.table.path else predictors.categories
    dtypes = {name: str(study.table.column(name).dtype) for name in names}
    return {name: dtype for name, dtype in dtypes.items() if dtype in ("category", "object")}
