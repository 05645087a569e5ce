"""The check of the fit: whether the residuals look like the noise that the likelihood states.

At a draw of the posterior of a right model, the standardised residuals are independent and normal
(Johnson, 2007, on pivotal quantities). Each test is made at many draws, and judged by its median.
A fault must be both significant and large enough to matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from .record import RunRecord
from .replicates import Term, terms_of

_DRAWS, _MOST_NUMBERS = 101, 4_000_000
_FEWEST, _MOST_SERIES = 8, 6  # data that are judged apart; series of one array that are
# The chance of a false alarm, over all the data: for the two faults that make intervals too
# narrow, and for each of the others. With all of them it is about one in twenty.
_GRAVE, _OTHER = 0.02, 0.004
_LEAST_RATIO, _LEAST_CORRELATION, _LEAST_SHARE = 1.1, 0.1, 0.1


class Misfit(NamedTuple):
    """One way in which the residuals are not like the stated noise.

    Attributes:
        code: "large", "small", "correlated", "outliers", "growing" or "shrinking".
        data: Which of the data it is about.
        value: The residuals' size over the stated one; their correlation with their neighbours, or
            that of their size with the output; or the share of the misfit that the outliers make.
        message: The finding and its remedy, in plain words.
    """

    code: str
    data: str
    value: float
    message: str


class _Group(NamedTuple):
    """Data that are judged together."""

    name: str
    ranks: np.ndarray  # among the observed data, series by series
    follows: np.ndarray  # whether each has the one before it for its neighbour


def misfits(run: RunRecord, terms: list[Term]) -> list[Misfit]:
    table, groups = run.calls.outputs, [list(_groups(term)) for term in terms]
    assert table is not None
    count = int(np.clip(_MOST_NUMBERS // table.layout.size, 5, _DRAWS))
    rng, found = np.random.default_rng(0), []
    ids = rng.choice(run.report.draws.ravel(), count)
    for term, own in zip(terms, groups, strict=True):
        outputs, likelihood = table.read(ids)[:, term.measured], term.likelihood
        with np.errstate(all="ignore"):
            pairs = zip(run.calls.points[ids], outputs, strict=True)
            scores = np.array([likelihood._scores(x, each, rng) for x, each in pairs])
            scores, size = scores[np.isfinite(scores).all(1)], np.abs(outputs.mean(0))
            for group in own if len(scores) else ():
                faults = _faults(scores[:, group.ranks], size[group.ranks], group, term)
                for code, value, chance, finding in faults:
                    if chance * sum(map(len, groups)) < 1:
                        message = f"In {group.name}, {finding}. {likelihood._remedy(code)}."
                        found.append(Misfit(code, group.name, float(value), message))
    return found


def verdict_on_fit(run: RunRecord) -> tuple[str, list[str]]:
    """A headline and the findings, for the summary. The headline is empty with nothing to say."""
    if not (terms := terms_of(run)):
        return "", []
    if not (found := misfits(run, terms)):
        return "Check of the fit: passed. The residuals look like the stated noise.", []
    headline = "Check of the fit: FAILED. The intervals may mislead, even if the run has converged."
    return headline, [each.message for each in found]


def _groups(term: Term) -> Iterator[_Group]:
    """Each key, or each of its few series. Those that are too short to judge alone are pooled."""
    data, groups = term.likelihood._data, []
    ranks = np.full(data.size, -1)
    ranks[data.present] = np.arange(len(data.present))
    for key, series in data.series().items():
        name, columns = "the data" if key is None else repr(key), data.parts[key].columns
        is_split = len(series) > 1 and (columns or len(series) <= _MOST_SERIES)
        for i, rows in enumerate(ranks[series][:, None] if is_split else [ranks[series]]):
            which = f"column {columns[i]!r}" if columns else f"series {i}"
            follows = np.diff(np.nonzero(rows >= 0)[0], prepend=-1) == 0
            groups.append(
                _Group(f"{which} of {name}" if is_split else name, rows[rows >= 0], follows)
            )
    short = [group for group in groups if 0 < len(group.ranks) < _FEWEST]
    yield from (group for group in groups if len(group.ranks) >= _FEWEST)
    if short:
        names, places, links = zip(*short, strict=True)
        name = ", ".join(names[:3]) + " and others" * (len(names) > 3)
        yield _Group(name, np.concatenate(places), np.concatenate(links))


def _faults(
    z: np.ndarray, size: np.ndarray, group: _Group, term: Term
) -> Iterator[tuple[str, float, float, str]]:
    """From residuals at several draws: codes, figures, p-values over their limits, and words."""
    n, trend, chance = z.shape[1], 0.0, math.inf
    if n >= _FEWEST and np.ptp(size):
        ranks = stats.zscore(stats.rankdata(np.abs(z), axis=1), axis=1)
        trend = np.median(ranks @ stats.zscore(stats.rankdata(size))) / n
        chance = 2 * special.ndtr(-abs(trend) * math.sqrt(n - 1)) / _OTHER
    if abs(trend) > _LEAST_CORRELATION and chance < 1:  # which would also pass for outliers
        code, more = ("growing", "wider") if trend > 0 else ("shrinking", "narrower")
        yield code, trend, chance, (
            f"the scatter is {more} where the output is larger, beyond what the likelihood allows"
        )  # fmt: skip
        worst = np.arange(0)
    else:
        worst, chance = _outliers(z)
    share = np.median(np.sum(z[:, worst] ** 2, axis=1) / np.sum(z**2, axis=1))
    if share > _LEAST_SHARE:
        places = ", ".join(_index(term, rank) for rank in group.ranks[worst[:5]])
        yield "outliers", share, chance / _OTHER, (
            f"a few points dominate: {len(worst)} of {n:,} "
            f"make{'s' * (len(worst) == 1)} {share:.0%} of the misfit "
            f"(at {places}{', ...' * (len(worst) > 5)})"
        )  # fmt: skip
        # They inflate a noise level that is free, so only too large a misfit of the rest is news.
        z, n = z * ~np.isin(np.arange(n), worst), n - len(worst)

    squares = np.median(np.sum(z**2, axis=1))
    ratio = math.sqrt(squares / n)
    if ratio > _LEAST_RATIO:
        yield "large", ratio, special.chdtrc(n, squares) / _GRAVE, (
            f"the misfit is too large for the stated noise: the residuals are {ratio:.2g} times "
            "its size. Either the model lacks something, or the intervals are too narrow"
        )  # fmt: skip
    elif ratio < 1 / _LEAST_RATIO and share <= _LEAST_SHARE:
        yield "small", ratio, special.chdtr(n, squares) / _OTHER, (
            f"the misfit is too small for the stated noise: the residuals are {ratio:.2g} times "
            "its size, so the intervals are wider than they need be"
        )  # fmt: skip

    if (pairs := int(group.follows.sum())) >= _FEWEST - 1:
        now, before = z[:, group.follows], z[:, np.flatnonzero(group.follows) - 1]
        rho = np.median(2 * np.sum(now * before, axis=1) / np.sum(now**2 + before**2, axis=1))
        chance = special.stdtr(pairs, -abs(rho) * math.sqrt(pairs / (1 - rho**2)))
        if abs(rho) > _LEAST_CORRELATION:
            yield "correlated", rho, chance / (_GRAVE if rho > 0 else _OTHER), (
                f"the residuals are correlated, by {rho:.2f} between neighbours. Either the model "
                f"lacks something, or the errors are not independent"
                + ". Then the intervals are too narrow" * bool(rho > 0)
            )  # fmt: skip


def _outliers(z: np.ndarray) -> tuple[np.ndarray, float]:
    """Those of the largest tenth that are too large for the rest, worst first; and a p-value."""
    n, typical = z.shape[1], np.median(z**2, axis=0)
    if n < _FEWEST:
        return np.arange(0), 1.0
    order = np.argsort(-typical)[: n // 10 + 1]
    largest, others = z[:, order] ** 2, n - 1 - np.arange(len(order))
    rest = (np.sum(z**2, axis=1, keepdims=True) - np.cumsum(largest, axis=1)).clip(1e-300) / others
    chances = 2 * n * special.stdtr(others, -np.sqrt(np.median(largest / rest, axis=0)))
    count = np.flatnonzero(chances < _OTHER).max(initial=-1) + 1
    return order[:count], float(chances.min())


def _index(term: Term, rank: int) -> str:
    """Of an observed datum, as it is written to index the data."""
    data = term.likelihood._data
    for key, places in data.split(np.arange(data.size)).items():
        for index in np.argwhere(places == data.present[rank]).tolist():
            return f"[{key!r}]" * (key is not None) + str(index) * bool(index)
    raise AssertionError
