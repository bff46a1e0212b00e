"""What XGBoost, LightGBM, CatBoost and scikit-learn's own booster each call the same things."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from sklearn.utils.validation import has_fit_parameter

from sitefold.learners.scikit.parts import fresh, kinds, parts


class Part(NamedTuple):
    X: Any
    y: Any
    weight: Any


class Booster(ABC):
    stoppers: ClassVar[tuple[str, ...]]
    """The settings that ask for early stopping."""
    lengths: ClassVar[tuple[str, ...]]
    """Those that give the number of rounds. The first is the usual one."""

    def stops_early(self, settings: dict[str, Any]) -> bool:
        return any(settings.get(name) for name in self.stoppers)

    def manners(self, settings: dict[str, Any], threads: int) -> dict[str, Any]:
        """Settings that keep it to its share of the cores, quiet and off the disk. They change no prediction."""
        return {}

    @abstractmethod
    def trial(self, estimator: Any, train: Part, test: Part) -> int:
        """The best number of rounds on `test`."""

    def fixed(self, estimator: Any, rounds: int) -> Any:
        """A copy that runs so many rounds, without stopping."""
        settings = estimator.get_params(deep=False)
        lengths = [name for name in self.lengths if settings.get(name) is not None] or self.lengths[:1]
        kept = {name: value for name, value in settings.items() if name not in self.stoppers}
        return type(estimator)(**kept | dict.fromkeys(lengths, rounds))


class _XGBoost(Booster):
    stoppers, lengths = ("early_stopping_rounds",), ("n_estimators",)

    def stops_early(self, settings: dict[str, Any]) -> bool:
        return super().stops_early(settings) or any(
            "EarlyStopping" in kinds(each) for each in settings.get("callbacks") or ()
        )

    def manners(self, settings: dict[str, Any], threads: int) -> dict[str, Any]:
        return _unless_set(settings, threads, "n_jobs", "nthread")

    def trial(self, estimator: Any, train: Part, test: Part) -> int:
        weights = {"sample_weight": train.weight, "sample_weight_eval_set": [test.weight]}
        return (
            int(
                fresh(estimator).fit(*train[:2], eval_set=[test[:2]], verbose=False, **weights).best_iteration
            )
            + 1
        )

    def fixed(self, estimator: Any, rounds: int) -> Any:
        others = [each for each in estimator.callbacks or () if "EarlyStopping" not in kinds(each)]
        return super().fixed(estimator, rounds).set_params(callbacks=others or None)


class _LightGBM(Booster):
    stoppers = "early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"
    lengths = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"),
        *("num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"),
    )

    def manners(self, settings: dict[str, Any], threads: int) -> dict[str, Any]:
        return _unless_set(settings, threads, "n_jobs", "num_threads") | _unless_set(
            settings, -1, "verbose", "verbosity"
        )

    def trial(self, estimator: Any, train: Part, test: Part) -> int:
        held = (
            {"eval_X": test.X, "eval_y": test.y}
            if has_fit_parameter(estimator, "eval_X")
            else {"eval_set": [test[:2]]}
        )
        weights = {"sample_weight": train.weight, "eval_sample_weight": [test.weight]}
        fitted = fresh(estimator).fit(*train[:2], **held, **weights)
        return int(fitted.best_iteration_ or fitted.n_estimators_)


class _CatBoost(Booster):
    stoppers = "early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model", "eval_fraction"
    lengths = "iterations", "n_estimators", "num_boost_round", "num_trees"

    def manners(self, settings: dict[str, Any], threads: int) -> dict[str, Any]:
        quiet = _unless_set(settings, False, "verbose", "silent", "logging_level")
        return (
            quiet
            | _unless_set(settings, threads, "thread_count")
            | _unless_set(settings, False, "allow_writing_files", "train_dir")
        )

    def trial(self, estimator: Any, train: Part, test: Part) -> int:
        """Its automatic learning rate depends on the rounds, so the first trial's stays for the others and the fit."""
        from catboost import Pool

        settings = {name: value for name, value in estimator.get_params().items() if name != "eval_fraction"}
        held = Pool(test.X, test.y, weight=test.weight, cat_features=settings.get("cat_features"))
        fitted = type(estimator)(**settings).fit(*train[:2], sample_weight=train.weight, eval_set=held)
        estimator.set_params(**_unless_set(settings, fitted.learning_rate_, "learning_rate", "eta"))
        return int(fitted.get_best_iteration()) + 1


class _Histogram(Booster):
    stoppers, lengths = ("early_stopping",), ("max_iter",)

    def trial(self, estimator: Any, train: Part, test: Part) -> int:
        held = {"X_val": test.X, "y_val": test.y, "sample_weight_val": test.weight}
        fitted = fresh(estimator).set_params(early_stopping=True).fit(*train, **held)
        return max(int(fitted.validation_score_.argmax()), 1)

    def fixed(self, estimator: Any, rounds: int) -> Any:
        return super().fixed(estimator, rounds).set_params(early_stopping=False)


_OUTSIDE = {"XGBModel": _XGBoost(), "LGBMModel": _LightGBM(), "CatBoost": _CatBoost()}
_ALL = _OUTSIDE | {"BaseHistGradientBoosting": _Histogram()}


def booster(estimator: Any) -> Booster | None:
    return next((_ALL[name] for name in kinds(estimator) & _ALL.keys()), None)


def is_outside_booster(estimator: Any) -> bool:
    """Whether it is of one of the three libraries, which have no split of their own and are seeded by default."""
    return not kinds(estimator).isdisjoint(_OUTSIDE)


def teach_manners(estimator: Any, threads: int) -> None:
    for part in parts(estimator):
        if found := booster(part):
            part.set_params(**found.manners(part.get_params(deep=False), threads))


def _unless_set(settings: dict[str, Any], value: Any, *names: str) -> dict[str, Any]:
    return {} if any(settings.get(name) is not None for name in names) else {names[0]: value}
