"""The designs as scikit-learn splitters, for `cross_validate`, `GridSearchCV` and the like.

`site`, `patient`, `time` and `label_time` name columns, which are looked for in `groups` if that is a
DataFrame, and otherwise in `X`. A column of `groups` that has a role's own name needs no naming, and a
`groups` of one column is the splitter's first role. The other settings are those of `validate`.
"""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from datetime import timedelta
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from sitefold.arrays import Ints
from sitefold.designs.design import make_design
from sitefold.designs.folds import Design
from sitefold.designs.rule import NEEDED_ROLES
from sitefold.errors import InputError, choices
from sitefold.options.analysis import Seed, Splitting
from sitefold.study.study import Study

_ROLES = ("site", "patient", "time", "label_time")
_STUDY_SETTINGS = ("horizon", "ids_restart")
_MOST_CLASSES, _BANDS = 20, 5
Length = str | float | timedelta | None


@dataclass(repr=False, eq=False)
class _Splitter(BaseCrossValidator):  # type: ignore[misc]
    __metadata_request__split: ClassVar = {"groups": True}
    target: ClassVar[str]
    first_role: ClassVar[str]

    folds: int | None = None
    _: KW_ONLY
    patient: str | None = None

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Training and test positions for each fold, stratified on `y`. Warns of what could not be had."""
        design = self.design(X, y, groups)
        for note in design.notes:
            warnings.warn(note, stacklevel=2)
        return ((np.flatnonzero(fold.train), fold.test) for fold in design)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Needs the data, unless `folds` settles it."""
        if X is None and groups is None and self.folds and not isinstance(self, _InTime):
            return int(self.folds * getattr(self, "repeats", 1))
        return len(self.design(X, y, groups))

    def design(self, X: Any, y: Any = None, groups: Any = None) -> Design:
        """The folds, with their names, their description and what each leaves out."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        named = {role: settings.pop(role) for role in _ROLES if role in settings}
        columns = self._role_columns(named, X, groups)
        lengths = {np.shape(data)[0] for data in (X, y, *columns.values()) if data is not None}
        if len(lengths) > 1:
            raise InputError(f"X, y and groups must have the same number of rows, not {sorted(lengths)}.")
        strata = _strata(y, lengths.pop())
        binary = strata.max(initial=0) == 1
        # A study needs an outcome that varies; the split uses only the strata.
        frame = pd.DataFrame({"outcome": strata if binary else np.arange(len(strata)) % 2} | columns)
        roles: dict[str, Any] = {role: role for role in columns}
        roles |= {name: settings.pop(name) for name in _STUDY_SETTINGS if name in settings}
        study = Study(frame, outcome="outcome", continuous=not binary, **roles)
        seed, cuts = Seed(seed=settings.pop("seed", None)).seed, settings.pop("cuts", None)
        design = make_design(study, Splitting(cut=cuts, **settings), self.target, seed, strata=strata)
        if study.site and study.patient and not study.roles.ids_restart:
            design.notes += study.notes
        return design

    def _role_columns(self, named: dict[str, str | None], X: Any, groups: Any) -> dict[str, Any]:
        given = {}
        if hasattr(groups, "columns"):
            given = {name: groups[name] for name in groups.columns}
        elif groups is not None:
            if np.ndim(groups) != 1:
                raise InputError("groups must be one column, or a DataFrame with a column for each role.")
            given = {named[self.first_role] or self.first_role: groups}

        columns = {}
        for role, name in named.items():
            if (name or role) in given:
                columns[role] = given.pop(name or role)
            elif name is not None:
                if name not in (known := list(getattr(X, "columns", []))):
                    advice = choices(name, map(str, [*given, *known])) if given or known else "Pass groups=."
                    raise InputError(f"Neither groups nor X has the {role} column {name!r}. {advice}")
                columns[role] = X[name]
        if given:
            raise InputError(
                f"The column {next(iter(given))!r} of groups has no role in {type(self).__name__}. Name it "
                f"with one of {', '.join(f'{role}=' for role in named)}, or leave it out."
            )
        for role in (self.first_role, *NEEDED_ROLES[self.target]):
            if role not in columns:
                raise InputError(
                    f"{type(self).__name__} needs each row's {role}. Pass it in groups=, or name a column of "
                    f"X with {role}=. Inside a search that is itself cross-validated, groups arrive only "
                    "with sklearn.set_config(enable_metadata_routing=True) and params={'groups': ...}."
                )
        return {role: pd.Series(column).reset_index(drop=True) for role, column in columns.items()}


@dataclass(repr=False, eq=False, kw_only=True)
class _Drawn(_Splitter):
    repeats: int = 1
    seed: int = 0


@dataclass(repr=False, eq=False, kw_only=True)
class _BySite(_Drawn):
    site: str | None = None
    ids_restart: bool = False


@dataclass(repr=False, eq=False, kw_only=True)
class _InTime(_Splitter):
    time: str | None = None
    label_time: str | None = None
    horizon: Length = None
    cuts: object = ()
    every: Length = None
    gap: Length = None
    window: Length = None


class NewSiteSplit(_BySite):
    """Hold out whole sites, to estimate performance at a site that gave no training data.

    Patients who were seen at a held-out site leave the training set too. New sites are taken to be like these.

    Parameters
    ----------
    folds
        Groups of sites to hold out. By default each site is a fold.
    site, patient
        Columns of `groups` or `X`. A `groups` of one column is the site.
    ids_restart
        Whether one id at two sites is two patients.
    repeats, seed
        How often to draw the folds, and from which seed.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> sf.NewSiteSplit().get_n_splits(data, groups=data["clinic"])
    88
    """

    target, first_role = "new-site", "site"


class NewPatientSplit(_Drawn):
    """Hold out whole patients, to estimate performance for a new patient at the same sites and times.

    The folds' events are as even as the patients allow.

    Parameters
    ----------
    folds
        10 by default.
    patient
        The column of patient ids, in `groups` or `X`.
    repeats, seed
        How often to draw the folds, and from which seed.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> train, test = next(sf.NewPatientSplit(5).split(data, data["positive"], data["patient"]))
    >>> set(data["patient"][train]) & set(data["patient"][test])
    set()
    """

    target, first_role = "new-patient", "patient"


class FutureSplit(_InTime):
    """Train on the past, to estimate performance for new patients in the period that follows.

    A row trains only if its label was known at the cut. Each cut is tested until the next.

    Parameters
    ----------
    time, label_time
        Columns of `groups` or `X`: when the prediction is made, and when its outcome became known.
    horizon
        How long after `time` the outcome is settled, such as "30d". It or `label_time` is needed.
    folds, cuts, every
        How many cuts, their times, or the time between them.
    gap, window
        The time left out before each cut, and the most that training looks back.
    patient
        The column of patient ids, in `groups` or `X`.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> splitter = sf.FutureSplit(time="day", horizon=2, cuts=[60])
    >>> train, test = next(splitter.split(data, data["positive"]))
    >>> int(data["day"][train].max()), int(data["day"][test].min())
    (58, 60)
    """

    target, first_role = "future", "time"


class NextVisitSplit(_InTime):
    """Train on the past, to estimate performance at later visits of patients whom the model has seen.

    A row trains only if its label was known at the cut, and is tested only if its patient has a training row.

    Parameters
    ----------
    time, label_time
        Columns of `groups` or `X`: when the prediction is made, and when its outcome became known.
    horizon
        How long after `time` the outcome is settled, such as "30d". It or `label_time` is needed.
    folds, cuts, every
        How many cuts, their times, or the time between them.
    gap, window
        The time left out before each cut, and the most that training looks back.
    patient
        The column of patient ids, in `groups` or `X`.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> splitter = sf.NextVisitSplit(time="day", patient="patient", horizon=2, cuts=[60])
    >>> train, test = next(splitter.split(data, data["positive"]))
    >>> set(data["patient"][test]) <= set(data["patient"][train])
    True
    """

    target, first_role = "next-visit", "patient"


@dataclass(repr=False, eq=False, kw_only=True)
class NewSiteFutureSplit(_BySite, _InTime):
    """Hold out sites and time together, to estimate performance at another site in the period that follows.

    Later rows of each held-out site are tested, after training on the other sites' rows whose labels were known.

    Parameters
    ----------
    site, patient
        Columns of `groups` or `X`. A `groups` of one column is the site.
    ids_restart
        Whether one id at two sites is two patients.
    time, label_time
        Columns of `groups` or `X`: when the prediction is made, and when its outcome became known.
    horizon
        How long after `time` the outcome is settled, such as "30d". It or `label_time` is needed.
    folds
        Groups of sites to hold out.
    cuts, every
        The times of the cuts, or the time between them.
    gap, window
        The time left out before each cut, and the most that training looks back.
    repeats, seed
        How often to draw the folds, and from which seed.

    Examples
    --------
    >>> data = sf.demo_data()
    >>> splitter = sf.NewSiteFutureSplit(4, site="clinic", time="day", horizon=2, cuts=[60])
    >>> splitter.get_n_splits(data)
    4
    """

    target, first_role = "new-site-future", "site"


def _strata(y: Any, n_rows: int) -> Ints:
    """Classes, or bands of a continuous outcome. Of two named classes, the rarer is the event."""
    values = np.asarray(y)
    if values.ndim != 1 or values.dtype.names:
        return np.zeros(n_rows, np.intp)
    codes, classes = pd.factorize(values, sort=True, use_na_sentinel=False)
    if len(classes) == 2 and set(classes) != {0, 1} and 2 * codes.sum() > n_rows:
        codes = 1 - codes
    elif len(classes) > min(_MOST_CLASSES, max(2, n_rows / 2)):
        counts = np.bincount(codes)
        codes = ((np.cumsum(counts) - counts) * _BANDS // n_rows)[codes]
    return np.asarray(codes, np.intp)
