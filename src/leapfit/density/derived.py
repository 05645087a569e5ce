"""The density of some columns: on their own, or given the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import numpy as np
from scipy.special import logsumexp, softmax

from ..core.errors import InputError
from ..core.space import Space
from .energies.batched import Batched, energies
from .energies.discrete import Spiked
from .energies.fitted import FittedEnergy, Section, Tilt
from .energies.mixture import Mixture, Tractable
from .energies.table import TableEnergy
from .split import Split
from .training.base import fit_base
from .training.mixtures import pooled
from .training.normaliser import normalised
from .training.pooling import CAPS
from .training.sample import Discrete, Sample, assign_folds
from .training.stages import Settings, fit_continuous

_TRIAL_DRAWS, _REFIT_DRAWS, _LANGEVIN_STEPS = 16_384, 4096, 100
# Shares of a conditional's mass that its cap cuts off: to aim for, to refit at, and to refuse at.
_SLIGHT_LOSS, _NOTABLE_LOSS, _GRAVE_LOSS = 2e-3, 0.01, 0.1
_NO_FLOOR = 1e9  # rows: the joint density's floor is already in a conditional


def marginal(
    energy: TableEnergy, columns: Sequence[int], rng: np.random.Generator, progress: bool
) -> tuple[FittedEnergy, float]:
    """Of the sources of `columns`, with its normaliser's error. Exact for a bare mixture."""
    joint, is_kept = energy.continuous, np.isin(np.arange(len(energy.kinds)), columns)
    if joint.tilt is None and isinstance(joint.base, Mixture) and energy.rules is None:
        split = Split(energy, joint.base, is_kept)
        base = split.marginal
        return normalised(split.given, base.turn, base, None, joint.size, rng)
    sources, whole = energy.sources_of(columns), joint.coordinates.space()
    # With ten draws for each fitted row, the second fit adds about a tenth to the first's error.
    draws, weights = joint.propose(rng, int(np.clip(10 * joint.size, 10_000, 50_000)))
    if energy.rules is not None:
        rows = energy.rows(draws)
        weights *= ~energy.rules.is_broken(rows) * np.exp(energy.rules.log_lift(rows))
        if kept := energy.rules.over(columns, np.full(len(is_kept), np.nan)):  # it lifts again
            weights /= np.exp(kept.log_lift(rows[:, list(columns)]))
    order = rng.permutation(np.flatnonzero(weights > 1e-9))
    draws, weights = draws[order][:, sources], weights[order]
    names = tuple(whole.names[i] for i in sources)
    space = Space(whole.low[sources], whole.high[sources], whole.periodic[sources], names)
    sample = Sample(draws, weights, assign_folds(draws, weights, rng))
    # On a line, mixtures follow so many draws closely, and networks would take most of the time.
    settings = Settings(progress, effort=0.5, base_only=len(columns) == 1)
    gates = {
        int(np.searchsorted(sources, energy.sources[i] + 1)): kind.line_level
        for i in sorted(columns, key=lambda i: energy.sources[i])
        if isinstance(kind := energy.kinds[i], Spiked)
    }
    discrete = Discrete(joint.coordinates.sizes()[sources], gates)
    fit = fit_continuous(sample, space, settings, rng, discrete=discrete)
    return fit.energy, fit.normaliser_error


def conditional(
    energy: TableEnergy, mixture: Mixture, row: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[FittedEnergy, float]:
    """Of the sources that are NaN in `row`, with its normaliser's error.

    It is the joint density itself, as the tilt on a proposal, so it is exact but where the tilt's
    cap cuts in. The share of the mass that is lost there counts towards the error.
    """
    split = Split(energy, mixture, ~np.isnan(row))
    given, log_weights = split.cell(row)
    _check_reach(split.marginal, given, size, rng)
    joint = eqx.tree_at(lambda one: one.coordinates, energy.continuous, None)
    section = Section(joint, given, log_weights - log_weights.max(), split.order)
    base: Tractable = pooled([split.proposal(z) for z in given[:2]])
    turn = mixture.turn[split.is_free[energy.continuous.coordinates.order][: len(mixture.turn)]]
    tilt, loss, draws, logs = _tilted(section, split, base, rng)
    if loss > _NOTABLE_LOSS:
        rows, weights = _relaxed(section, draws, logs, rng), np.ones(_REFIT_DRAWS)
        sample = Sample(rows, weights, assign_folds(rows, weights, rng), split.free.levels)
        refitted = fit_base(sample, turn, 1.0, lambda score: score, rng).final
        if (again := _tilted(section, split, refitted, rng))[1] < loss:
            base, (tilt, loss) = refitted, again[:2]
    if loss > _GRAVE_LOSS:
        raise InputError(
            "The density under this condition is too intricate to be normalised with confidence. "
            "Take a marginal of the columns that you need first, or give more common values."
        )
    most = max(_TRIAL_DRAWS, 100_000 // len(given))
    found, error = normalised(split.free, turn, base, tilt, _NO_FLOOR, rng, most)
    return found, float(np.hypot(error, loss))


def _check_reach(
    marginal: Mixture, given: np.ndarray, size: float, rng: np.random.Generator
) -> None:
    usual = marginal.log_pdf(marginal.draw(rng, int(np.clip(20 * size, 20_000, 200_000))))
    own = marginal.log_pdf(given.clip(-1e100, 1e100)).max() + 1e-9  # a level ties with itself
    if not size * np.mean(usual < own) > 0.5:
        raise InputError(
            f"The condition is too far out to be trusted: fewer than one of the {size:,.0f} fitted "
            "rows would be as unusual. Give values nearer the rows, or fit rows that cover these."
        )


def _tilted(
    section: Section, split: Split, base: Tractable, rng: np.random.Generator
) -> tuple[Tilt, float, np.ndarray, np.ndarray]:
    """With the lowest cap that will do. Also its loss, and the draws and log-weights behind it."""
    draws = base.draw(rng, _TRIAL_DRAWS)
    with np.errstate(over="ignore", invalid="ignore"):
        draws = draws[split.free.contains(split.free.inverse(draws))]
    values, of_base = energies(section, draws), -base.log_pdf(draws)
    logs = of_base - values
    offset = np.log(_TRIAL_DRAWS) - logsumexp(logs)
    tilt = Tilt((section,), np.ones(1), np.ones(()), np.asarray(offset), np.zeros(()))
    for cap in CAPS:
        tilt = replace(tilt, cap=np.asarray(cap))
        loss = 1 - np.exp(tilt.log_factor(values[None], of_base)).sum() / _TRIAL_DRAWS
        if loss < _SLIGHT_LOSS:
            break
    return tilt, loss, draws, logs


def _relaxed(
    section: Section, draws: np.ndarray, logs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rough draws from a section: heavy proposals, after Metropolis-adjusted Langevin steps."""
    logs = np.minimum(logs, np.sort(logs)[-len(logs) // 20])  # so that they are not all one point
    z, batched = rng.choice(draws, _REFIT_DRAWS, p=softmax(logs)), Batched(section, double=False)
    covariance = np.atleast_2d(np.cov(z.clip(*np.quantile(z, [0.001, 0.999], axis=0)).T))
    root, step = np.linalg.cholesky(covariance * (1 + 1e-9 * np.eye(len(covariance)))), 0.3
    values, slopes = batched.values(z), batched.gradients(z) @ root
    for _ in range(_LANGEVIN_STEPS):
        # Steps of many sizes, since a density can be narrow in one place and wide in another.
        steps, before = step * np.exp(rng.normal(size=(len(z), 1))), rng.normal(size=z.shape)
        midway = before - steps / 2 * slopes
        moved = z + steps * midway @ root.T
        new_values, new_slopes = batched.values(moved), batched.gradients(moved) @ root
        after = midway - steps / 2 * new_slopes
        rise = new_values - values + (after**2 - before**2).sum(1) / 2
        taken = rise < rng.exponential(size=len(z))
        z[taken], values[taken], slopes[taken] = moved[taken], new_values[taken], new_slopes[taken]
        step *= np.exp(taken.mean() - 0.55)
    return z
