"""bilby's priors as a density and its bounds.

bilby's own samplers use a prior's draws. Its `ln_prob`, `minimum` and `maximum` do not always agree
with those, and where they differ it is the draws that count.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from bilby.core import prior
from scipy import special, stats

from ..core.errors import InputError
from ..problem.agreement import check_quantiles

_WITH_ATOMS = prior.WeightedDiscreteValues, prior.SlabSpikePrior
_LEAST_LOG = -700  # below this, a probability of 0 may only have underflowed
_EDGE = 1e-6  # a share of the prior
_SHARES = np.linspace(_EDGE, 1 - _EDGE, 20)


class LogPrior:
    """Normalised but for constraints. bilby estimates their share at random, so it comes later."""

    def __init__(self, priors: Any, names: Sequence[str]) -> None:
        self._priors, self._names = priors, list(names)
        self._gaussians: dict[int, _Gaussians] = {}
        self._single: list[str] = []  # the names whose priors have a density of their own
        self._log_mass = 0.0
        self.bounds: list[tuple[Any, Any]] = []
        self.periodic: list[str] = []
        for name in names:
            if isinstance(each := priors[name], _WITH_ATOMS):
                raise InputError(
                    f"The prior of {name} puts weight on single values, and this bridge samples "
                    "continuous parameters. Sum over them in the likelihood, or fix it."
                )
            if not isinstance(each, prior.JointPrior):
                self._single.append(name)
            elif _is_gaussian(each.dist) and id(each.dist) not in self._gaussians:
                self._gaussians[id(each.dist)] = _Gaussians(each.dist)
            if hasattr(each, "condition_func"):  # its ends move with the other parameters
                self.bounds.append((None, None))
                continue
            self.bounds.append(self._support(name, each))
            self.periodic += [name] * (each.boundary == "periodic")

    def __call__(self, x: np.ndarray) -> float:
        point = dict(zip(self._names, x, strict=True))
        value = float(self._priors.ln_prob(point, normalized=False))
        if not value > -math.inf:
            return value
        for name in self._single:
            each, needs = self._priors[name], getattr(self._priors[name], "required_variables", ())
            given = {key: self._priors[key].least_recently_sampled for key in needs}
            if _log_density(each, point[name], **given) == -math.inf:
                return -math.inf
        return value - self._log_mass + sum(g.correction(point) for g in self._gaussians.values())

    def _support(self, name: str, each: Any) -> tuple[float, float]:
        """Once the density has been checked against the draws."""
        low, high = each.minimum, each.maximum
        if isinstance(each, prior.JointPrior):
            return low, high
        with np.errstate(all="ignore"):
            ends, draws = _quantiles(each, np.array([0.0, 1.0])), _quantiles(each, _SHARES)
        slack = _EDGE * (np.quantile(draws, 0.75) - np.quantile(draws, 0.25))
        if draws.min() < low - slack:
            low = ends.min() if ends.min() <= draws.min() else -math.inf
        if draws.max() > high + slack:
            high = ends.max() if ends.max() >= draws.max() else math.inf
        rises, falls = (np.diff(draws) >= 0).all(), (np.diff(draws) <= 0).all()
        # A `rescale` that folds is no quantile function, and an interpolated one is only near it.
        if (rises or falls) and not isinstance(each, prior.Interped):
            self._log_mass += check_quantiles(
                name,
                lambda shares: _quantiles(each, shares if rises else 1 - shares),
                np.vectorize(functools.partial(_log_density, each), [float]),
                low - slack, high + slack, may_scale=True,
            )  # fmt: skip
        return low, high


class _Gaussians:
    """A joint Gaussian's `ln_prob` ignores the mass that bounds cut off, and the modes' weights."""

    def __init__(self, joint: Any) -> None:
        self._joint = joint
        ends = np.array([joint.bounds[name] for name in joint.names], dtype=float)
        cut = np.isfinite(ends).any(1)
        self._log_factors = np.log(np.array(joint.weights) / np.sum(joint.weights))
        for mode in range(joint.nmodes) if cut.any() else ():
            low, high = ((ends.T - joint.mus[mode]) / joint.sigmas[mode])[:, cut]
            correlation = np.asarray(joint.corrcoefs[mode])[np.ix_(cut, cut)]
            normal = stats.multivariate_normal(cov=correlation, seed=0)
            self._log_factors[mode] -= math.log(normal.cdf(high, lower_limit=low))

    def correction(self, point: dict[str, float]) -> float:
        joint = self._joint
        x = np.array([point[name] for name in joint.names])
        modes = zip(joint.mvn, joint.mus, joint.sigmas, joint.logprodsigmas, strict=True)
        logs = np.array([normal.logpdf((x - mu) / sd) - scale for normal, mu, sd, scale in modes])
        return float(special.logsumexp(logs + self._log_factors) - special.logsumexp(logs))


def _is_gaussian(joint: Any) -> bool:
    return type(joint)._ln_prob is prior.MultivariateGaussianDist._ln_prob


def _quantiles(each: Any, shares: np.ndarray) -> np.ndarray:
    """One at a time, since a user's prior may take no array."""
    return np.reshape([float(each.rescale(u)) for u in shares.ravel().tolist()], shares.shape)


@np.errstate(all="ignore")
def _log_density(each: Any, x: float, **given: Any) -> float:
    """`SymmetricLogUniform.ln_prob`, for one, is finite in the gap where its `prob` is zero."""
    value = float(each.ln_prob(x, **given))
    is_own = type(each).prob is not prior.Prior.prob  # the base class has none
    return -math.inf if is_own and value > _LEAST_LOG and not each.prob(x, **given) else value
