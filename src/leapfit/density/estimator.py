"""`leapfit.fit` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("DensityEstimator needs scikit-learn: install leapfit[sklearn].") from error

from .fit import fit
from .table import read_weights


class DensityEstimator(DensityMixin, BaseEstimator):
    """`leapfit.fit` as a scikit-learn estimator. The fitted `Density` is `density_`.

    In a `Pipeline`, scores are in the units that the last step sees.

    Args:
        bounds, periodic, objective, progress, effort: As for `leapfit.fit`.
        random_state: A seed, a `Generator` or a `RandomState`.
    """

    def __init__(
        self,
        *,
        bounds: Any = None,
        periodic: Any = None,
        objective: str = "bce",
        random_state: Any = None,
        progress: bool = False,
        effort: float = 1.0,
    ) -> None:
        self.bounds = bounds
        self.periodic = periodic
        self.objective = objective
        self.random_state = random_state
        self.progress = progress
        self.effort = effort

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of `X`, each with its `sample_weight`. `y` is ignored."""
        seed = _seed(self.random_state)
        self.density_ = fit(
            X, self.bounds, self.periodic, sample_weight, self.objective, seed, self.progress,
            effort=self.effort,
        )  # fmt: skip
        validate_data(self, X, skip_check_array=True)  # records the names of the columns
        self.n_features_in_ = len(self.density_.names)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row of `X`."""
        check_is_fitted(self)
        return np.atleast_1d(self.density_.log_pdf(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows of `X`, weighted by `sample_weight`. `y` is ignored."""
        values = self.score_samples(X)
        weights = read_weights(sample_weight, len(values))
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """`n_samples` independent draws, with `random_state` as their seed."""
        check_is_fitted(self)
        return self.density_.sample(n_samples, _seed(random_state))


def _seed(random_state: Any) -> Any:
    is_legacy = isinstance(random_state, np.random.RandomState)
    return random_state.randint(2**31 - 1) if is_legacy else random_state
