"""A new kind of surrogate needs only the protocol."""

from dataclasses import dataclass, replace

import numpy as np
from sampler.truth import assert_evidence, assert_exact, sample
from scipy import special

from leapfit.surrogates.protocol import Surrogate


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Surrogate):
    """A parabola in each whitened coordinate, by least squares."""

    coefficients: np.ndarray

    @classmethod
    def begin(cls, geometry, modes, data, rng):
        dim = geometry.space.dim
        return cls(geometry=geometry, coefficients=np.r_[0, np.zeros(dim), np.full(dim, 0.5)])

    def fitted(self, data, rng):
        true = self.geometry.energies(data.x, data.values)
        near = true < data.relevance.top
        features = self._features(self.geometry.unconstrain(data.x[near]))
        return replace(self, coefficients=np.linalg.lstsq(features, true[near])[0])

    def energy(self, u):
        return self._features(u) @ self.coefficients

    def _features(self, u):
        z = self.geometry.whitenings[0].whiten(u)
        return np.column_stack([np.ones(len(z)), z, z**2])


def test_it_gives_exact_draws_of_a_density_that_it_cannot_fit():
    power = 1.7
    result = sample(lambda x: -np.sum(np.abs(x - 3) ** power), [1, 1], surrogate=Quadratic)
    assert_exact(result, 3, np.sqrt(special.gamma(3 / power) / special.gamma(1 / power)))
    assert_evidence(result, 2 * np.log(2 * special.gamma(1 + 1 / power)))
    assert np.std(result._log_q(result.draws[0]) - result.log_prob[0]) > 0.02


def test_it_is_kept_in_a_store(tmp_path):
    def run(**options):
        return sample(lambda x: -x @ x / 2, [1, 1], surrogate=Quadratic, **options)

    first = run(store=tmp_path / "run.db", ess=100)
    extended = run(store=tmp_path / "run.db")
    np.testing.assert_array_equal(extended.draws[:, : first.draws.shape[1]], first.draws)
    assert_exact(extended, 0, 1)
