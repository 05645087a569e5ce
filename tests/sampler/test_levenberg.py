"""The surrogate's optimiser, against SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

from leapfit.surrogates.values import levenberg


def growth(weights, _, row):
    return jnp.exp(weights @ row)


@pytest.mark.parametrize("costly", [0, np.inf], ids=["coasting", "plain"])
@pytest.mark.parametrize("seed", range(3))
def test_the_minimum_is_scipys(seed, costly, monkeypatch):
    monkeypatch.setattr(levenberg, "_COSTLY_CURVATURE", costly)
    rng = np.random.default_rng(seed)
    rows, decay = rng.normal(size=(300, 6)) / 2, np.full(6, 0.5)
    target = np.exp(rows @ rng.normal(size=6)) + 0.1 * rng.normal(size=300)

    def loss(predicted):
        error = predicted - target
        return 0.5 * error @ error, error, np.ones(len(error))

    with jax.enable_x64(True):
        fit = levenberg.minimise(growth, np.zeros(6), (), rows, loss, decay, iterations=25)
    best = least_squares(lambda w: np.r_[np.exp(rows @ w) - target, decay**0.5 * w], np.zeros(6))
    np.testing.assert_allclose(fit.parameters, best.x, atol=1e-4)
    assert fit.determined == pytest.approx(6, abs=0.1)
