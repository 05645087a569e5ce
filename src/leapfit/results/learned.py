"""What the data taught: how far each parameter's marginal has moved from its prior."""

from __future__ import annotations

import math

import numpy as np
from scipy import interpolate, special, stats

from ..core.free import WHOLE, FreeCoordinates
from ..problem.evidence import NORMALISED
from ..problem.prior import Prior
from ..problem.problem import Problem
from .record import RunRecord

_PRIOR_DRAWS, _FEWEST_DRAWS, _MOST_NAMED = 2048, 64, 8
# The ranks among those draws of the quantiles that a store keeps, and their normal scores.
_RANKS = (special.ndtr(np.linspace(-3.25, 3.25, 27)) * _PRIOR_DRAWS).astype(int)
_SCORES = special.ndtri((_RANKS + 0.5) / _PRIOR_DRAWS)
_LITTLE = 0.1  # bits: a normal prior narrowed by a quarter, or moved by a third of its width
# The distance from a bound to the nearest 5% of the draws, over that to their median. It is 0.1
# where the density is flat up to the bound, and 0.15 for a normal that is cut 1.2 sd from its mean.
_PRESSING = 0.15


def prior_quantiles(problem: Problem, prior: Prior | None) -> np.ndarray:
    """A column for each of the user's parameters. It is NaN where the prior is not known."""
    space, rng = problem.as_posed.space, np.random.default_rng(0)
    strata = np.tile((np.arange(_PRIOR_DRAWS)[:, None] + 0.5) / _PRIOR_DRAWS, space.dim)
    shares = rng.permuted(strata, axis=0)  # so the quantiles of independent priors are exact
    with np.errstate(all="ignore"):
        if prior is None:  # flat, unless log_prob is said to hold a prior
            is_flat = np.isfinite(space.high - space.low) & (problem.prior_is != NORMALISED)
            x = np.where(is_flat, space.low + (space.high - space.low) * shares, math.nan)
        elif prior._quantiles is None:
            x = prior.locate(prior.coordinates.inward(shares)).points
        else:
            x = prior._quantiles(shares)
            for i, k in _whole_numbers(prior.coordinates).items():
                cells = prior.coordinates.inward(x)[:, k]
                x[:, i] = cells + rng.uniform(-0.5, 0.5, len(x))
        return np.sort(x, axis=0)[_RANKS]


def learned(run: RunRecord) -> np.ndarray:
    """The Kullback-Leibler divergence of each marginal from its prior, in bits, or NaN."""
    bits = np.full(run.space.dim, math.nan)
    for i, z in _prior_scores(run).items():
        with np.errstate(divide="ignore"):
            entropy = stats.differential_entropy(z, method="ebrahimi")
        bits[i] = max(-stats.norm.logpdf(z).mean() - entropy, 0) / math.log(2)
    return np.where(np.isfinite(bits), bits, math.nan)


def lessons(run: RunRecord) -> list[str]:
    """The parameters that are still at their prior, and those that press on a bound."""
    space, scores = run.space, _prior_scores(run)
    is_unmoved, pressing = learned(run) < _LITTLE, []
    is_judged = ~(space.fixed | space.periodic | is_unmoved) & (run.log_prob.size >= _FEWEST_DRAWS)
    is_judged[list(_whole_numbers(_coordinates(run)))] = False
    for i in np.flatnonzero(is_judged).tolist():
        values, ends = run.draws[..., i], (space.low[i], space.high[i])
        # A wide log-uniform prior crowds draws at its lower bound, so its own scale is used.
        is_boxed = i in scores and math.isfinite(ends[1] - ends[0])
        places, edges = (special.ndtr(scores[i]), (0, 1)) if is_boxed else (values, ends)
        for side, end, edge in zip(("lower", "upper"), ends, edges, strict=True):
            if math.isfinite(end):
                near, middle = np.quantile(np.abs(places - edge), [0.05, 0.5])
                pressing += [f"{run.names[i]} ({side}, {end:.6g})"] * bool(
                    near < _PRESSING * middle
                )
    unmoved = [run.names[i] for i in np.flatnonzero(is_unmoved)]
    return [
        f"Still at their prior: {_listed(unmoved)}. The data say little about each of these alone."
    ] * bool(unmoved) + [
        f"Pressing on a bound: {_listed(pressing)}. The bound shapes these intervals, so widen it "
        "unless it is a real limit."
    ] * bool(pressing)


def _prior_scores(run: RunRecord) -> dict[int, np.ndarray]:
    """The draws of each parameter that has a prior, on the scale where that is standard normal."""
    quantiles, own = run.calls.statement.get("prior_quantiles"), _coordinates(run)
    if quantiles is None or run.log_prob.size < _FEWEST_DRAWS:
        return {}
    scores, whole = {}, _whole_numbers(own)
    for i in np.flatnonzero(~run.space.fixed).tolist():
        values, ends = run.draws[..., i].ravel(), (run.space.low[i], run.space.high[i])
        if own and run.calls.source and (k := whole.get(i)) is not None:  # spread over their cells
            values = run.calls.source.points[run.report.draws.ravel(), k]
            ends = own.space.low[k], own.space.high[k]
        knots, t = _unbounded(quantiles[:, i], *ends), _unbounded(values, *ends)
        if (np.diff(knots) > 0).all():
            curve, inner = interpolate.PchipInterpolator(knots, _SCORES), t.clip(*knots[[0, -1]])
            slopes = (_SCORES[4:] - _SCORES[:-4]) / (knots[4:] - knots[:-4])
            scores[i] = curve(inner) + np.where(t < inner, slopes[0], slopes[-1]) * (t - inner)
    return scores


@np.errstate(all="ignore")
def _unbounded(x: np.ndarray, low: float, high: float) -> np.ndarray:
    """A scale on which the usual priors are about normal, so their tails can be extrapolated."""
    if math.isfinite(high - low):
        return special.ndtri(((x - low) / (high - low)).clip(1e-300, 1 - 1e-16))
    if math.isfinite(low) or math.isfinite(high):
        return np.log(x - low + 1e-300) if math.isfinite(low) else -np.log(high - x + 1e-300)
    return x


def _coordinates(run: RunRecord) -> FreeCoordinates | None:
    return None if run.calls.source is None else run.calls.source.coordinates


def _whole_numbers(own: FreeCoordinates | None) -> dict[int, int]:
    """The coordinate of each discrete parameter, by its index."""
    pairs = enumerate(zip(own.free.tolist(), own.scales, strict=True)) if own else ()
    return {i: k for k, (i, scale) in pairs if scale == WHOLE}


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
