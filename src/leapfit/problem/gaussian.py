"""Gaussian priors: recognising them, checking a covariance, and the field that many make."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from ..core.errors import InputError
from ..core.space import Space

_ASYMMETRY = 1e-6  # of a correlation: more is no rounding error
_LEAST_PIVOT = 1e-7  # a conditional standard deviation over the marginal one: less is rounding
_ROWS = 256  # of a covariance that are compared at once


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The parameters in `columns` are `mean + root @ u`, for a standard normal `u`."""

    columns: np.ndarray
    mean: np.ndarray
    root: np.ndarray  # a lower triangle; or just its diagonal, if they are independent

    @property
    def is_joint(self) -> bool:
        return self.root.ndim == 2

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.root, self.root)) if self.is_joint else self.root

    @property
    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal() if self.is_joint else self.root).sum())

    def colour(self, u: np.ndarray) -> np.ndarray:
        if not self.is_joint:
            return self.mean + u * self.root
        return self.mean + linalg.blas.dtrmm(1.0, self.root.T, u.T, trans_a=1).T

    def whiten(self, x: np.ndarray) -> np.ndarray:
        gaps = x - self.mean
        if not self.is_joint:
            return gaps / self.root
        return linalg.solve_triangular(self.root, gaps.T, lower=True, check_finite=False).T

    def log_density(self, x: np.ndarray) -> np.ndarray:
        # Rows repeat while other things are varied, and each costs the square of its length.
        is_new = np.r_[True, (x[1:] != x[:-1]).any(1)]
        squares = np.sum(self.whiten(x[is_new]) ** 2, axis=1)[np.cumsum(is_new) - 1]
        return -(squares + len(self.mean) * math.log(2 * math.pi)) / 2 - self.log_volume


def find_gaussians(priors: Mapping[Any, Any], box: Space, slow: np.ndarray) -> list[Gaussian]:
    """Those of the `slow` parameters that no bound cuts. The independent ones make one, the last.

    Every multivariate normal is checked, whether or not it is among them.
    """
    is_eligible = np.isinf(box.low) & np.isinf(box.high) & np.isin(np.arange(box.dim), slow)
    found, singles, first = [], list[tuple](), 0
    for key, prior in priors.items():
        names = key if isinstance(key, tuple) else (key,)
        columns, first = first + np.arange(len(names)), first + len(names)
        if type(prior).__name__ == "multivariate_normal_frozen":
            root = _root(describe_names(names), prior, len(names))
            if is_eligible[columns].all() and root.ndim == 2:
                found.append(Gaussian(columns, np.array(prior.mean, dtype=float), root))
            elif is_eligible[columns].all():
                singles += zip(columns, prior.mean, root, strict=True)
        elif len(names) == 1 and is_eligible[columns[0]] and (moments := _moments(prior)):
            singles.append((columns[0], *moments))
    if singles:
        found.append(Gaussian(*map(np.array, zip(*singles, strict=True))))
    return found


def describe_names(names: tuple[str, ...]) -> str:
    return ", ".join(names) if len(names) <= 6 else f"{names[0]}, {names[1]}, ..., {names[-1]}"


def _moments(prior: Any) -> tuple[float, float] | None:
    """The mean and standard deviation of one of SciPy's normal distributions, if it is sound."""
    family = getattr(prior, "dist", prior)
    if not type(family).__module__.startswith("scipy.stats"):
        return None
    if family is not prior and family.name == "norm":
        mean, sd = prior.mean(), prior.std()
    elif type(prior).__name__ in ("Normal", "StandardNormal"):
        mean, sd = prior.mean(), prior.standard_deviation()
    else:
        return None
    return (mean, sd) if np.ndim(mean) == 0 and np.isfinite(mean) and 0 < sd < math.inf else None


def _root(label: str, prior: Any, size: int) -> np.ndarray:
    """Of a multivariate normal's covariance, as a `Gaussian` holds it."""
    if prior.dim != size:
        raise InputError(
            f"The prior of {label} is over {prior.dim:,} parameters, and its key names {size:,}. "
            "Name each of them, in a tuple, with a row of the covariance for each."
        )
    covariance = np.asarray(prior.cov, dtype=float)
    if not (np.isfinite(prior.mean).all() and np.isfinite(covariance).all()):
        raise InputError(f"The mean or covariance of {label} holds NaN or inf. Give finite ones.")
    sd = np.sqrt(np.abs(covariance.diagonal()))
    for rows in np.array_split(np.arange(size), math.ceil(size / _ROWS)):
        if (abs(covariance[rows] - covariance[:, rows].T) > _ASYMMETRY * sd[rows, None] * sd).any():
            raise InputError(
                f"The covariance of {label} is not symmetric, and SciPy would ignore its upper "
                "half. Give the covariance itself, and not a factor of it."
            )
    upper, failed = linalg.lapack.dpotrf(covariance.T, lower=False)
    if failed or prior.cov_object.rank < size or (upper.diagonal() < _LEAST_PIVOT * sd).any():
        raise _indefinite(label, covariance, int(prior.cov_object.rank))
    return sd if np.count_nonzero(covariance) == size else upper.T


def _indefinite(label: str, covariance: np.ndarray, rank: int) -> InputError:
    size, largest = len(covariance), np.abs(covariance.diagonal()).max()
    if linalg.lapack.dpotrf(covariance + (1e-6 * largest + 1e-300) * np.eye(size))[1]:
        return InputError(
            f"The covariance of {label} is not positive definite: it gives some combination of "
            "them a negative variance. Build it from a valid covariance function, such as "
            "exp(-distance / length)."
        )
    kept = f", and SciPy ignores all but {rank:,} of its {size:,} directions" * (rank < size)
    return InputError(
        f"The covariance of {label} is singular{kept}. That ties them together exactly, so it "
        f"has no density. Add a small variance, such as {1e-6 * largest:.1g}, to its diagonal; or "
        "sample the weights of its leading modes, and compute the field in the model."
    )
