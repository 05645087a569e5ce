"""From a point to a posterior in few calls: a Gaussian process, annealed as it learns.

Walkers sample the process at a temperature at which the best calls so far would be typical. Each
small batch goes where it most reduces the process's variance among them. No call is spent on
differences, and the calls that find the mode also teach its shape. Where the scales change too
much on the way, it is lost, and Newton's method must find the mode.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.calls import CLIMB, EMULATED, EXPLORE, REUSED
from ..core.geometry import Mode, Whitening
from ..core.settings import SETTINGS
from ..core.transform import Transform
from ..surrogates.design import most_informative
from ..surrogates.process.regression import Regression, bulk_energy
from .rounds import Asking, Context
from .starts import rough_scale

_WALKERS, _MOVES, _HOT_MOVES = 256, 40, 12
_FIRST_STEP = 0.25  # rough scales
_COOLING = 3.0  # the most that the temperature falls in a batch


class Annealed(NamedTuple):
    mode: Mode
    walkers: np.ndarray  # in the user's units. They have the shape that the mode's Gaussian lacks


def anneal_from_guess(context: Context, transform: Transform, id: int) -> Asking[Annealed | None]:
    """The first temperature and scales are from a step each way along each parameter."""
    space, guess = context.problem.space, context.calls.points[id]
    room = np.minimum(guess - space.low, space.high - guess)
    steps = np.minimum(_FIRST_STEP * rough_scale(space, guess), room / 2)
    values = yield from context.evaluate(
        guess + np.vstack([np.diag(steps), -np.diag(steps)]), CLIMB
    )
    curvatures = np.abs(values.reshape(2, -1).sum(0) - 2 * context.values(np.array([id])))
    if not (np.isfinite(curvatures) & (curvatures > 0)).all():
        return None
    temperature = max(float(np.median(curvatures)), 1)
    spread = steps * np.sqrt(np.minimum(temperature / curvatures, 1))
    walkers = guess + spread * context.rng.normal(size=(_WALKERS, space.dim))
    return (yield from _anneal(context, transform, walkers, temperature))


def learn_around(context: Context, transform: Transform, mode: Mode) -> Asking[Annealed | None]:
    whitening = Whitening.of(context.problem.space, mode.centre, mode.root)
    walkers = transform.constrain(whitening.draw(_WALKERS, context.rng))
    return (yield from _anneal(context, transform, walkers, 1.0))


def _anneal(
    context: Context, transform: Transform, walkers: np.ndarray, temperature: float
) -> Asking[Annealed | None]:
    """Until the process is sure, or only the calls that measure its error are left."""
    calls, rng, dim = context.calls, context.rng, transform.bend.size
    began, regression, refuted, missed = len(calls), None, 0, math.inf
    walkers = np.resize(walkers[transform.interior(walkers)], walkers.shape)
    while True:
        values = context.values(slice(None))
        usable = np.isfinite(values) & ~np.isin(calls.rows["phase"], [EMULATED, REUSED])
        x, values = calls.points[usable], values[usable]
        falls, best = values.max() - values, np.argsort(-values, kind="stable")[: dim + 3]
        regression = Regression.fit(
            x, falls / temperature, walkers, context.problem.space, regression
        )
        walkers[:3] = x[best[:3]]
        walkers, energies = _walk(walkers, regression, 1, _MOVES, transform, rng)
        # It may be sure and wrong. A batch's calls are the hardest, with errors thrice the usual.
        unsure = max(
            math.sqrt(regression.predict(walkers)[1].mean() + regression.noise), missed / 3
        )
        made, spare = len(calls) - began, context.calls_left - SETTINGS.last_trial
        climbing = temperature > 1 or falls[: -made // 3 or None].min() > bulk_energy(dim)
        late = made > SETTINGS.annealing_patience * (dim + 2) and (climbing or unsure > 1)
        if refuted > 2 * dim or late or not (np.ptp(walkers, axis=0) > 0).all():
            return None
        sure = temperature == 1 and unsure < SETTINGS.sure_process
        if sure or spare <= 0 or made > SETTINGS.most_process_calls / 2:
            break

        hot, hot_energies = _walk(walkers, regression, 2, _HOT_MOVES, transform, rng)
        importance = np.exp((hot_energies.min() - hot_energies) / 2)
        count = min(max(dim // 2 + 2, made // 12), spare)
        batch = hot[most_informative(regression.covariance(hot), importance, count)]
        if temperature > 1 or energies.min() < -1:
            batch[-1] = walkers[energies.argmin()]
        found = yield from context.evaluate(batch, CLIMB if temperature > 1 else EXPLORE)
        true = np.nan_to_num((values.max() - found) / temperature, nan=np.inf)
        refuted += int(np.sum(true > SETTINGS.refuting))
        missed = temperature * float(np.median(np.abs(true - regression.predict(batch)[0])))
        if temperature > 1:
            typical = falls[best[-1]] / (dim / 2 + 1)
            temperature = max(np.clip(typical, temperature / _COOLING, 2 * temperature), 1)

    top, u = walkers[[energies.argmin()]], transform.unconstrain(walkers)
    value = values.max() - temperature * energies.min() + transform.log_jacobian(top)[0]
    root = Whitening.fit(context.problem.space, u).root
    mode = Mode(transform.unconstrain(top)[0], root, float(value), np.zeros(dim, dtype=bool))
    return Annealed(mode, walkers)


def _walk(
    walkers: np.ndarray,
    regression: Regression,
    temperature: float,
    moves: int,
    transform: Transform,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Differential evolution, which replaces stragglers. It is quick, and need not be exact."""
    (count, dim), energies, axes = walkers.shape, regression.cautious(walkers), regression.axes
    for _ in range(moves):
        kept = np.flatnonzero(energies <= np.median(energies) + (dim + 3) * temperature)
        order = rng.permutation(np.r_[kept, rng.choice(kept, count - len(kept))])
        walkers, energies = walkers[order], energies[order]
        # In the process's own coordinates, where a thread is straightest.
        scaled = axes(walkers).scaled
        strides = np.exp(rng.uniform(-2.5, 0.3, (count, 1))) * 2.4 / math.sqrt(2 * dim)
        steps = strides * (np.roll(scaled, 1, 0) - np.roll(scaled, 2, 0))
        proposed, log_jacobian = axes.stepped(walkers, steps)
        there = np.where(transform.interior(proposed), regression.cautious(proposed), np.inf)
        moved = np.log(rng.random(count)) < (energies - there) / temperature + log_jacobian
        walkers[moved], energies[moved] = proposed[moved], there[moved]
    return walkers, energies
