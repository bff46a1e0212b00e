"""The models that can be named, for each kind of outcome."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from sitefold.errors import InputError, choices, listed
from sitefold.models.cox import fit_cox
from sitefold.models.firth import fit_firth
from sitefold.models.frailty import fit_frailty
from sitefold.models.gee import fit_gee_linear, fit_gee_logistic
from sitefold.models.linear import fit_linear
from sitefold.models.linear_mixed import fit_linear_mixed
from sitefold.models.logistic import fit_logistic
from sitefold.models.random_intercept import fit_random_intercept
from sitefold.validation.learners import Learner, Penalised, Regression
from sitefold.validation.training import Rules

if TYPE_CHECKING:
    from sitefold.validation.estimators import Grid

Recipe = Callable[[], tuple[Any, "Grid"]]


def _forest(name: str) -> Recipe:
    def recipe() -> tuple[Any, "Grid"]:
        from sklearn import ensemble

        # Large leaves give smoother risks than the single-row leaves that suit classification.
        return getattr(ensemble, name)(n_estimators=200, max_features="sqrt"), {
            "min_samples_leaf": [5, 20, 60]
        }

    return recipe


def _boosting(name: str) -> Recipe:
    def recipe() -> tuple[Any, "Grid"]:
        from sklearn import ensemble

        estimator = getattr(ensemble, name)(max_iter=100, early_stopping=False)
        return estimator, {"learning_rate": [0.03, 0.1], "max_depth": [2, 4]}

    return recipe


# The first of each kind is its default.
MODELS: dict[str, dict[str, Regression | Penalised | Recipe]] = {
    "binary": {
        "logistic": Regression(fit_logistic),
        "firth": Regression(fit_firth),
        "ridge": Penalised(lasso=False, binary=True),
        "lasso": Penalised(lasso=True, binary=True),
        "random-intercept": Regression(fit_random_intercept, needs_clusters=True),
        "random-intercept:zeger": Regression(fit_random_intercept, "zeger", needs_clusters=True),
        "random-intercept:zero": Regression(fit_random_intercept, "zero", needs_clusters=True),
        "gee": Regression(fit_gee_logistic, needs_clusters=True),
        "forest": _forest("RandomForestClassifier"),
        "boosting": _boosting("HistGradientBoostingClassifier"),
    },
    "continuous": {
        "linear": Regression(fit_linear),
        "ridge": Penalised(lasso=False, binary=False),
        "lasso": Penalised(lasso=True, binary=False),
        "random-intercept": Regression(fit_linear_mixed, needs_clusters=True),
        "random-intercept:zero": Regression(fit_linear_mixed, "zero", needs_clusters=True),
        "gee": Regression(fit_gee_linear, needs_clusters=True),
        "forest": _forest("RandomForestRegressor"),
        "boosting": _boosting("HistGradientBoostingRegressor"),
    },
    "time-to-event": {
        "cox": Regression(fit_cox),
        "frailty": Regression(fit_frailty, needs_clusters=True),
        "frailty:zero": Regression(fit_frailty, "zero", needs_clusters=True),
    },
}


def named_models(model: Any) -> dict[str, Any]:
    """Names or estimators, given singly, in a list or in a mapping, by the name that results will use."""
    if isinstance(model, Mapping):
        return {str(name): one for name, one in model.items()}
    named: dict[str, Any] = {}
    for one in model if isinstance(model, list | tuple) else [] if model is None else [model]:
        if isinstance(one, str):
            named[one] = one
            continue
        name = first = type(one.steps[-1][1] if hasattr(one, "steps") else one).__name__
        while name in named:
            name = f"{first} {len(named) + 1}"
        named[name] = one
    return named


def make_learners(
    models: Mapping[str, Any],
    tune: "Grid | None",
    rules: Rules,
    no_clusters: str | None,
    dtypes: Mapping[str, str],
) -> dict[str, Learner]:
    """`no_clusters` is the remedy, where there are none."""
    known = MODELS[rules.kind.name]
    default = next(iter(known))
    learners: dict[str, Learner] = {}
    own: dict[str, tuple[Any, Grid | None]] = {}
    for name, model in (models or {default: default}).items():
        entry = _look_up(model, rules.kind.name) if isinstance(model, str) else model
        if isinstance(entry, Regression) and entry.needs_clusters and no_clusters:
            raise InputError(f"The model {name} needs clusters. {no_clusters}")
        if isinstance(entry, Regression | Penalised):
            learners[name] = entry
            continue
        estimator, grid = entry() if isinstance(model, str) else (entry, None)
        if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
            raise InputError(
                f"model= got {estimator!r}. Give a model's name, or an instance of a scikit-learn estimator."
            )
        own[name] = estimator, grid
    if own:
        from sitefold.validation.estimators import EstimatorLearner, share_grid

        fallback = known[default]
        assert isinstance(fallback, Regression)
        shares = share_grid(tune, [estimator for estimator, _ in own.values()])
        for (name, (estimator, grid)), share in zip(own.items(), shares, strict=True):
            learners[name] = EstimatorLearner(estimator, share or grid, rules, fallback, dtypes)
    elif tune:
        raise InputError("tune= applies to scikit-learn estimators, forest and boosting. Leave it out.")
    return {name: learners[name] for name in models or learners}


def _look_up(name: str, kind: str) -> Regression | Penalised | Recipe:
    if name in MODELS[kind]:
        return MODELS[kind][name]
    if kinds := [other for other, known in MODELS.items() if name in known]:
        raise InputError(
            f"The model {name} is for {listed(kinds)} outcomes, but this outcome is {kind}. "
            f"Choose from {listed(MODELS[kind], most=99)}."
        )
    raise InputError(
        f"There is no model {name!r}. {choices(name, MODELS[kind])} An estimator of your own is given in Python."
    )
