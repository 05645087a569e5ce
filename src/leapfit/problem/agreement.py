"""Whether a prior's density, support and draws describe one distribution.

A run starts from the draws, stays within the support, and weighs by the density. Where these
disagree, part of the prior is lost or the evidence is wrong, and no later check would see it.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ..core.errors import InputError

Function = Callable[[np.ndarray], Any]

# Not at round shares, where a histogram or a mixture may have a step.
_SHARES = np.concatenate([[0.004], (np.arange(22) + 0.382) / 22, [0.996]])
_CELLS = (1e-3, 1e-6)  # half a cell, as a share. The second is tried where the first meets a step
_TOLERANCE = 0.05  # of a log-density, or of a share of the mass
_TAIL = 1e-3
_EXTREME = 1e100  # beyond this and its inverse, SciPy's quantiles and densities may overflow
_DRAWS = 400
_THINNEST = 1e-7  # beside its length: a cloud of draws that is thinner is flat but for rounding
_MOST_ERRORS = 6  # standard errors
_MOST_LOG_MASS = 0.2  # a fitted density's normaliser is itself an estimate


@np.errstate(all="ignore")
def check_quantiles(
    name: str, quantile: Function, log_density: Function, low: float, high: float,
    may_scale: bool = False,
) -> float:  # fmt: skip
    """Check a continuous prior, whose support is said to be from `low` to `high`.

    With `may_scale`, its density need not be normalised, and the log of its mass is returned.
    """
    x = _asked(name, quantile, _SHARES)
    for value in x[np.isnan(x) | (x < low) | (x > high)]:
        raise _disagreement(name, f"it draws {value:g}, and its support is ({low:g}, {high:g})")
    least, most = _excess(name, quantile, log_density, _SHARES, _CELLS[0])
    middles = ((least + most) / 2)[np.isfinite(least + most)]
    scale = float(np.median(middles)) if may_scale and len(middles) else 0.0
    scale *= abs(scale) > _TOLERANCE / 5

    def is_off(least: np.ndarray, most: np.ndarray) -> np.ndarray:
        return (least - scale > _TOLERANCE) | (most - scale < -_TOLERANCE)

    if (off := np.flatnonzero(is_off(least, most))).size:
        least, most = _excess(name, quantile, log_density, _SHARES[off], _CELLS[1])
        for i in np.flatnonzero(is_off(least, most)):
            ratio = np.exp(most[i] - scale)
            raise _disagreement(
                name, f"at {x[off[i]]:g} its density is {ratio:.3g} times that of its draws"
            )
    first, lower, upper, last = _asked(name, quantile, np.array([_TAIL, 0.25, 0.75, 1 - _TAIL]))
    for end, step in (first, lower - upper), (last, upper - lower):
        beyond = np.clip(end + step * np.array([0, 0.25, 0.5]), low, high)
        mass = np.exp(np.min(log_density(beyond)) - scale) * abs(beyond[-1] - end)
        if 1 / _EXTREME < abs(end) < _EXTREME and _TOLERANCE < mass < math.inf:
            raise _disagreement(name, f"its density goes on past {end:g}, where its draws end")
    return scale


@np.errstate(all="ignore")
def check_distribution(name: str, prior: Any, low: float, high: float, is_whole: bool) -> None:
    """Check one with SciPy's methods."""
    quantile = getattr(prior, "ppf", None) or prior.icdf
    if not is_whole:
        check_quantiles(name, quantile, prior.logpdf, low, high)
    x = _asked(name, quantile, _SHARES)
    shares = below = np.asarray(prior.cdf(x))
    if is_whole:
        below = np.where(x > low, prior.cdf(x - 1), 0)
        differs = abs(np.exp(prior.logpmf(x)) - (shares - below)) > _TOLERANCE / 50
        for value in x[differs | (x < low) | (x > high)]:
            raise _disagreement(name, f"its pmf, its cdf and its support differ at {value:g}")
        if (total := prior.cdf(x[-1]) + prior.pmf(x[-1] + 1)) > 1 + _TOLERANCE / 5:
            raise _disagreement(name, f"its probabilities add up to {total:.3g} or more")
    is_sound = (x > low) & (x < high) & (abs(x) < _EXTREME) & (abs(x) > 1 / _EXTREME)
    is_sound &= np.append(np.diff(x) > 0, True) & np.append(True, np.diff(x) > 0)
    is_off = (below > _SHARES + _TOLERANCE) | (shares < _SHARES - _TOLERANCE)
    for value in x[is_sound & is_off]:
        raise _disagreement(name, f"its cdf and its quantiles differ at {value:g}")
    if _draws_in_its_own_way(prior):
        with contextlib.suppress(TypeError):  # it does not take SciPy's arguments
            drawn = np.ravel(prior.rvs(size=_DRAWS, random_state=0))
            gaps = abs((drawn <= x[:, None]).mean(1) - shares)
            for value in x[gaps > _MOST_ERRORS * 0.5 / _DRAWS**0.5]:
                raise _disagreement(name, f"its rvs and its cdf differ at {value:g}")


def joint_draws_needed(dim: int) -> int:
    return 2 * _DRAWS + 2 * dim


@np.errstate(all="ignore")
def check_joint(
    name: str, draws: np.ndarray, log_density: Function, low: np.ndarray, high: np.ndarray
) -> None:
    """`log_density` takes rows."""

    def at(rows: np.ndarray) -> np.ndarray:
        values, inside = np.full(len(rows), -np.inf), ((rows >= low) & (rows <= high)).all(1)
        if inside.any():
            values[inside] = log_density(rows[inside])
        return np.where(np.isnan(values), -np.inf, values)

    rng, (count, dim) = np.random.default_rng(0), draws.shape
    centre, spread = np.median(draws, 0), np.subtract(*np.quantile(draws, [0.75, 0.25], axis=0))
    scaled = np.clip((draws - centre) / spread, -1e3, 1e3)
    is_clear = (abs(scaled) < 1e3).all(1)  # of outliers, which would swamp the rank
    clear = scaled[is_clear] if is_clear.sum() > 2 * dim else scaled
    # Points near the draws, and as far from them in each direction as the prior is wide there.
    partners = draws[rng.permutation(count)] - draws[rng.permutation(count)]
    near = draws + partners * (0.5 / math.sqrt(dim))
    try:
        rank = np.linalg.matrix_rank(clear - clear.mean(0), rtol=_THINNEST) if spread.all() else 0
        is_tied = rank < dim
        own, nearby = (np.empty(0), np.empty(0)) if is_tied else (at(draws), at(near))
    except ValueError:  # as SciPy raises for a point off a sphere or a simplex
        is_tied = True
    if is_tied or (np.isfinite(own).any() and not np.isfinite(nearby).any()):
        raise InputError(
            f"The prior of {name} ties them together exactly, so it has no density. Sample fewer, "
            "and compute the others in the model; or use prior_transform."
        )
    if (share := np.mean(own == -np.inf)) > _TOLERANCE / 5:
        raise _disagreement(name, f"its density is zero at {share:.0%} of its draws")
    # If the draws follow the density, a step that Barker's rule accepts changes no average.
    accepted = np.nan_to_num(special.expit(nearby - own))[:, None]
    before, after = (np.tanh((rows - centre) / spread) for rows in (draws, near))
    changes = accepted * np.hstack([after - before, after**2 - before**2])
    if (abs(changes.mean(0)) > _MOST_ERRORS * changes.std(0) / math.sqrt(count)).any():
        raise _disagreement(name, "its draws do not follow its density")
    log_mass, error = _log_mass(draws, own, at, rng)
    if abs(log_mass) > max(_MOST_LOG_MASS, _MOST_ERRORS * error):
        raise _disagreement(name, f"its density integrates to about {math.exp(log_mass):.2g}")


def _excess(
    name: str, quantile: Function, log_density: Function, shares: np.ndarray, half: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most by which the log-density exceeds that of the draws, in small cells.

    They are NaN where floats cannot tell.
    """
    x = _asked(name, quantile, (shares + np.array([[-half], [0], [half]])).ravel())
    values, x = np.reshape(log_density(x), (3, -1)), x.reshape(3, -1)
    values = np.where(np.isnan(values), -np.inf, values)
    excess = values + np.log(abs(x[2] - x[0]) / (2 * half))
    is_resolved = np.exp(values.max(0)) * np.spacing(abs(x[1])) < half / 100
    is_sound = ((abs(x) < _EXTREME) & (abs(x) > 1 / _EXTREME)).all(0)
    excess[:, ~(is_resolved & is_sound)] = np.nan
    return excess.min(0), excess.max(0)


def _log_mass(
    draws: np.ndarray, own: np.ndarray, at: Function, rng: np.random.Generator
) -> tuple[float, float]:
    """By bridge sampling against a normal, with its standard error. NaN if they barely overlap."""
    half, dim = len(draws) // 2, draws.shape[1]
    if half < 10 * dim:
        return math.nan, math.nan
    mean, sd = draws[:half].mean(0), draws[:half].std(0)
    try:
        factor = sd[:, None] * np.linalg.cholesky(np.atleast_2d(np.corrcoef(draws[:half].T)))
    except np.linalg.LinAlgError:
        return math.nan, math.nan

    def log_normal(rows: np.ndarray) -> np.ndarray:
        white = np.linalg.solve(factor, (rows - mean).T)
        constant = np.log(factor.diagonal()).sum() + dim / 2 * math.log(2 * math.pi)
        return -0.5 * (white**2).sum(0) - constant

    others = mean + rng.normal(size=(half, dim)) @ factor.T
    forth, back = at(others) - log_normal(others), log_normal(draws[half:]) - own[half:]
    centre = -np.median(back)  # near the answer, where the bridge is at its best
    terms = special.expit(forth - centre), special.expit(back + centre)
    error = math.sqrt(sum(each.var() / each.mean() ** 2 / len(each) for each in terms))
    if not error < _MOST_LOG_MASS:
        return math.nan, math.nan
    return float(centre + np.log(terms[0].mean() / terms[1].mean())), error


def _asked(name: str, quantile: Function, shares: np.ndarray) -> np.ndarray:
    try:
        return np.array(quantile(shares), dtype=float)
    except (ValueError, RuntimeError, OverflowError) as error:  # a search for a root has failed
        raise _disagreement(name, f"its quantiles cannot be found ({error})") from None


def _draws_in_its_own_way(prior: Any) -> bool:
    """SciPy's own draws come from its quantiles, or have been tested against them."""
    kinds = type(getattr(prior, "dist", prior)).__mro__
    others = (kind for kind in kinds if not kind.__module__.startswith("scipy."))
    return hasattr(prior, "rvs") and any({"rvs", "_rvs"} & vars(kind).keys() for kind in others)


def _disagreement(name: str, how: str) -> InputError:
    return InputError(
        f"The prior of {name} disagrees with itself: {how}. Mend its class, so that its density "
        "is normalised, and describes its draws and its support."
    )
