"""Finding the rules that a table keeps and its smooth density would break."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from .energies.discrete import Levels, Spiked
from .energies.fitted import FLOOR_ROWS
from .energies.rules import ZERO, Lookup, Order, Rule, Rules
from .energies.table import TableEnergy
from .training.sample import WIDE, Sample

_DRAWS, _MOST_BATCHES, _WANTED_ERROR = 4096, 16, 1e-3
_GLANCE = 200  # rows, which rule out nearly every candidate
_LEAST_KEPT = 0.05  # of the draws; more rules would make drawing too slow
_LIFTS = np.arange(1, 9) / 10  # log-factors to try at a rule's edge
_MOST_LIFT = 1.7  # of all rules together, since drawing takes exp(lift) times as long
_REACHES = (0.025, 0.05, 0.1, 0.2, 0.4)  # quantiles of the rows' gaps from that edge
_LUCKY_GAIN = 3.0  # nats in all, for a fit of two numbers


def with_rules(
    energy: TableEnergy,
    table: Sample,
    names: tuple[str, ...],
    texts: Collection[int],
    rng: np.random.Generator,
) -> tuple[TableEnergy, float]:
    """With each rule that no row breaks, though the density expects that more than one would.

    Also the standard error that this adds to the log-normaliser.
    """
    rows, size = table.rows, table.size
    if not (candidates := [*_orders(rows, texts), *_lookups(energy, rows)]):
        return energy, 0.0
    points, weights = energy.continuous.propose(rng, _DRAWS)
    draws, weights = energy.rows(points), weights / weights.sum()
    members, is_kept = [], np.ones(_DRAWS, bool)
    for rule in sorted(candidates, key=lambda rule: -weights @ rule.is_broken(draws)):
        # A rule that follows from earlier ones is broken only with them, and so is left out.
        after = is_kept & ~rule.is_broken(draws)
        if size * (weights @ (is_kept & ~after)) > 1 and weights @ after > _LEAST_KEPT:
            members.append(rule)
            is_kept = after
    if not members:
        return energy, 0.0
    log_rare = np.asarray(math.log(FLOOR_ROWS / size / (weights @ ~is_kept)))
    members = _lifted(members, table, draws, weights * is_kept)
    given, places = np.full(len(names), np.nan), np.arange(len(names))
    rules = Rules(tuple(members), names, given, places, log_rare, np.zeros(()))
    return ruled(energy, rules, rng)


def _lifted(rules: list[Rule], table: Sample, draws: np.ndarray, weights: np.ndarray) -> list[Rule]:
    """Each order in turn gets the likeliest lift, if that gains more than luck would."""
    found, room = [], _MOST_LIFT
    # The draws, which normalise each trial, are as much a matter of luck as the rows.
    size = 1 / (1 / table.size + weights @ weights / weights.sum() ** 2)
    for rule in rules:
        best, most = rule, _LUCKY_GAIN / size
        if isinstance(rule, Order):
            gaps = rule.gaps(table.rows)
            least, is_known = np.nanmin(gaps), ~np.isnan(gaps)
            reaches = np.nanquantile(gaps - least, _REACHES)
            for height, reach in itertools.product(_LIFTS[room > _LIFTS], reaches[reaches > 0]):
                trial = replace(rule, lift=np.array([height, least, reach]))
                gain = np.average(trial.log_lift(table.rows), weights=table.weights * is_known)
                gain -= np.log(np.average(np.exp(trial.log_lift(draws)), weights=weights))
                if gain > most:
                    best, most = trial, gain
        if isinstance(best, Order) and best.lift is not None:
            weights, room = weights * np.exp(best.log_lift(draws)), room - best.lift[0]
        found.append(best)
    return found


def ruled(
    energy: TableEnergy, rules: Rules | None, rng: np.random.Generator
) -> tuple[TableEnergy, float]:
    """With the rules, normalised by importance sampling; and the standard error of that."""
    if rules is None:
        return energy, 0.0
    weights, factors, is_broken = np.empty(0), np.empty(0), np.empty(0, bool)
    for _ in range(_MOST_BATCHES):
        points, more = energy.continuous.propose(rng, _DRAWS)
        weights, rows = np.append(weights, more), energy.rows(points)
        is_broken = np.append(is_broken, rules.is_broken(rows))
        factors = np.append(factors, np.exp(rules.log_factor(rows) + rules.log_normaliser))
        mean = np.average(factors, weights=weights)
        error = float(np.linalg.norm(weights * (factors / mean - 1)) / weights.sum())
        if error < _WANTED_ERROR:
            break
    if np.average(is_broken, weights=weights) > 1 - _LEAST_KEPT / 10:
        said = "; ".join(rule.text(rules.names) for rule in rules.members)
        raise InputError(
            f"Under this condition hardly any row keeps the rules of the fitted table ({said}). "
            "Give values that keep them."
        )
    return replace(energy, rules=replace(rules, log_normaliser=np.asarray(np.log(mean)))), error


def _orders(rows: np.ndarray, texts: Collection[int]) -> Iterator[Rule]:
    """Between columns whose ranges meet, and between a column and zero."""
    least, most = np.nanmin(rows, 0), np.nanmax(rows, 0)
    is_number = ~np.isin(np.arange(len(least)), list(texts))
    glance = rows[:: 1 + len(rows) // _GLANCE]
    for i in np.flatnonzero(is_number).tolist():
        if least[i] >= 0:
            yield Order((ZERO, i), is_strict=bool(least[i] > 0))
        may_be_above = is_number & (least <= most[i]) & ~(glance < glance[:, [i]]).any(0)
        for j in np.flatnonzero(may_be_above).tolist():
            gaps = rows[:, j] - rows[:, i]
            # With empty cells, two columns may meet in too few rows to show a rule.
            if not (gaps < 0).any() and (gaps > 0).any() and (gaps >= 0).sum() > len(gaps) / 10:
                yield Order((i, j), is_strict=not (gaps == 0).any())


def _lookups(energy: TableEnergy, rows: np.ndarray) -> Iterator[Rule]:
    if len(energy.kinds) > WIDE:
        return
    glance = rows[:: 1 + len(rows) // _GLANCE]
    for (i, argument), (j, result) in itertools.permutations(enumerate(energy.kinds), 2):
        if energy.sources[i] == energy.sources[j] or not isinstance(result, Levels | Spiked):
            continue
        points = [None] if isinstance(result, Levels) else result.values[~np.isnan(result.values)]
        for point in points:
            settings = point, isinstance(argument, Levels)
            if _steps(glance[:, [i, j]], *settings) and (
                found := _steps(rows[:, [i, j]], *settings)
            ):
                cuts, results, evidence = found
                if evidence > 10:
                    yield Lookup(
                        (i, j), cuts, results, None if point is None else np.asarray(point)
                    )


def _steps(
    pairs: np.ndarray, point: float | None, may_return: bool
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The second column as a step function of the first, if it is one.

    The last number is how many more steps it would take if the two were unrelated. Unless it
    `may_return` to a value, it does so once at most: noise about a threshold is no rule.
    """
    pairs = pairs[~np.isnan(pairs).any(1)]
    x, y = pairs[np.argsort(pairs[:, 0])].T
    y = y if point is None else 1.0 * (y == point)
    (steps,), counts = np.nonzero(np.diff(y)), np.unique(y, return_counts=True)[1]
    if (
        not len(x)
        or (x[steps] == x[steps + 1]).any()
        or len(steps) > len(counts) * (1, np.inf)[may_return]
    ):
        return None
    free = len(np.unique(x)) if may_return else len(counts)
    evidence = (len(x) - free) * (1 - counts @ counts / len(x) ** 2)
    return (x[steps] + x[steps + 1]) / 2, y[np.append(steps, -1)], evidence
