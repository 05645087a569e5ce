"""Fitting the autoregressive part of the base, by maximum likelihood.

In NumPy, with the gradient written out: to compile it takes longer than to fit a short table.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import i0e, i1e

from ..energies.autoregressive import (
    LARGEST_LOG_SCALE,
    Autoregressive,
    Conditionals,
    component_logs,
    framed,
    shapes_of,
    visible_features,
    von_mises,
)
from ..energies.correction import LARGEST_FEATURE
from ..energies.fitted import Floor
from ..energies.mixture import log_sum_exp
from .frames import frames
from .loop import Training, batches, supervise
from .polish import Watch, gently, polishing_steps
from .sample import Sample

COMPONENTS = 5
WIDTH = 16
MOST_STEPS = 4000
_BATCH, _RATE, _LONGEST_GRADIENT = 128, 1e-2, 3.0
_TURNING_RATE = 0.1  # of the frame, against that of the networks


class Turning(NamedTuple):
    """The model, with a frame that training can turn."""

    model: Autoregressive
    turning: np.ndarray

    def settled(self) -> Autoregressive:
        frame = self.model.frame + _TURNING_RATE * self.turning @ self.model.frame
        return replace(self.model, frame=frame, log_det=np.asarray(np.linalg.slogdet(frame)[1]))


def finished(state: Turning) -> Autoregressive:
    return jax.tree.map(lambda leaf: leaf.astype(float), state).settled()


def fit_autoregressive(
    training: Sample,
    held: Sample,
    turn: np.ndarray,
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
    context: int = 0,
) -> Training:
    """A short trial in each frame, then a long run in the best. `context` counts its columns."""
    dim = held.rows.shape[1] - context
    floor = Floor(turn, np.asarray(dim)).log_pdf(held.rows[:, :dim]) - np.log(held.size)

    def score(state: Turning) -> float:
        return watch(held.mean(np.logaddexp(state.settled().log_pdf(held.rows), floor)))

    def run(state: Turning, steps: int) -> Training:
        return _train(state, training, steps, rng, score=score, patience=8, tolerance=1 / held.size)

    steps = int(effort * np.clip(training.size / 3, 600, MOST_STEPS)) + 1
    part = training.at_most(30_000, rng)
    starts = frames(part.rows[:, len(turn) : dim].astype(float), part.weights, rng)
    trials = [run(new_state(turn, frame, rng, context), max(200, steps // 8)) for frame in starts]
    best = max(trials, key=lambda trial: trial.history["score"].max())
    return max(best, run(best.energy, steps), key=lambda one: one.history["score"].max())


def polish_autoregressive(
    run: Training, everything: Sample, rng: np.random.Generator
) -> Autoregressive:
    steps = polishing_steps(run)
    return finished(_train(run.energy, everything, steps, rng, schedule=gently).energy)


def new_state(
    turn: np.ndarray, frame: np.ndarray, rng: np.random.Generator, context: int = 0
) -> Turning:
    angles, dim = len(turn), len(turn) + len(frame)
    features, spread = dim + angles + context, np.linspace(-1, 1, COMPONENTS)
    outputs = [0 * spread, spread, 0 * spread - 0.4, *([spread**2 - 0.5] if angles else [])]
    conditionals = Conditionals(
        entry=rng.normal(0, 0.5 / features**0.5, (dim, features, WIDTH)),
        entry_bias=rng.normal(0, 0.5, (dim, WIDTH)),
        hidden=rng.normal(0, WIDTH**-0.5, (dim, WIDTH, WIDTH)),
        hidden_bias=np.zeros((dim, WIDTH)),
        head=np.zeros((dim, WIDTH, len(outputs) * COMPONENTS)),
        head_bias=np.tile(np.concatenate(outputs), (dim, 1)),
        trend=np.zeros((dim, features)),
    )
    state = Turning(Autoregressive(turn, frame, np.zeros(()), conditionals), np.zeros_like(frame))
    return jax.tree.map(lambda leaf: leaf.astype(np.float32), state)


def _train(
    start: Turning, sample: Sample, steps: int, rng: np.random.Generator, **settings: Any
) -> Training:
    """Adam, on the parameters laid end to end."""
    leaves = [*jax.tree.leaves(start.model.conditionals), start.turning]
    cuts = np.cumsum([leaf.size for leaf in leaves])[:-1]

    def viewed(vector: np.ndarray) -> Turning:
        parts = zip(np.split(vector, cuts), leaves, strict=True)
        *net, turning = (part.reshape(leaf.shape) for part, leaf in parts)
        return Turning(replace(start.model, conditionals=Conditionals(*net)), turning)

    vector = np.concatenate([leaf.ravel() for leaf in leaves])
    state, average, (mean, square) = viewed(vector), vector.copy(), np.zeros((2, len(vector)), "f")
    picks = batches(sample.weights, int(np.clip(sample.size / 5, 32, _BATCH)), rng)
    sparsity, count = sample.size**-0.5, 0

    def advance(rates: np.ndarray, blends: np.ndarray) -> np.ndarray:
        nonlocal count
        records = []
        for rate, blend, chosen in zip(rates.tolist(), blends.tolist(), next(picks), strict=True):
            loss, parts = loss_and_gradient(state, sample.rows[chosen], sparsity)
            gradient = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
            length, count = float(np.linalg.norm(gradient.astype(float))), count + 1
            gradient *= _LONGEST_GRADIENT / max(length, _LONGEST_GRADIENT)
            gradient += 1e-12  # keeps the moments clear of denormals, which are slow
            mean[:] += 0.1 * (gradient - mean)
            square[:] += 0.01 * (gradient**2 - square)
            size = rate * _RATE * (1 - 0.99**count) ** 0.5 / (1 - 0.9**count)
            vector[:] -= size * mean / (np.sqrt(square) + 1e-8)
            average[:] += blend * (vector - average)
            records.append((loss, length))
        return np.array(records)

    best, history = supervise(advance, lambda: viewed(average.copy()), steps, **settings)
    return Training(best, None, history)


def loss_and_gradient(
    state: Turning, rows: np.ndarray, sparsity: float
) -> tuple[float, list[np.ndarray]]:
    """With a group lasso on the inputs, since most columns depend on few others.

    The gradient is in the order of the fields of `Conditionals`, and then for `turning`.
    """
    model, net = state.settled(), state.model.conditionals
    log_likelihood, (*of_net, of_frame) = _log_likelihood(model, rows)
    groups = np.sqrt((net.entry**2).sum(2, keepdims=True) + 1e-6)
    penalty = groups.sum() + np.abs(net.trend).sum() + 0.3 * np.abs(state.turning).sum()
    penalty += 0.1 * ((net.hidden**2).sum() + (net.head**2).sum())
    pulls = net.entry / groups, 0, 0.2 * net.hidden, 0, 0.2 * net.head, 0, np.sign(net.trend)
    gradient = [sparsity * pull - part for pull, part in zip(pulls, of_net, strict=True)]
    of_turning = _TURNING_RATE * of_frame @ state.model.frame.T
    gradient.append(sparsity * 0.3 * np.sign(state.turning) - of_turning)
    return sparsity * penalty - log_likelihood, gradient


def _log_likelihood(model: Autoregressive, rows: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The mean over the rows, and its gradient by backpropagation. `of_x` is that for `x`."""
    a, net, y = len(model.turn), model.conditionals, framed(model, rows)
    dim, shapes = a + len(model.frame), shapes_of(model, y)
    logs = component_logs(model, y, shapes)
    totals = log_sum_exp(logs, 1)
    shares = np.exp(np.maximum(logs - totals[:, None], -30)) / len(y)

    of_parts = np.zeros((len(logs), 3 + (a > 0), *logs.shape[1:]), y.dtype)
    precision = np.exp(-shapes.log_scales[a:])
    gaps = (y.T[a:dim, None] - shapes.means[a:]) * precision
    of_parts[a:, 1], of_parts[a:, 2] = gaps * precision, gaps**2 - 1
    if a:  # in double precision, since a narrow angle's terms nearly cancel
        turn, circle = model.turn[:, None, None], (part[:a].astype(float) for part in shapes[1:4])
        direction, strength, length = von_mises(turn, *circle)
        pull = np.exp(1j * turn * y.T[:a, None].astype(float) - 1j * direction)
        pull = strength * (pull - i1e(strength) / i0e(strength))
        of_vector = turn * pull * np.exp(1j * direction) / length
        of_parts[:a, 1:] = np.stack([of_vector.imag, -2 * pull.real, of_vector.real], 1)
    of_parts *= shares[:, None]
    of_parts[:, 0] = shares - np.exp(np.maximum(shapes.log_weights, -30)) / len(y)
    of_parts[:, 2] *= _levelled_slope(shapes.log_scales, LARGEST_LOG_SCALE)

    (first, first_gate), (second, second_gate) = shapes.first, shapes.second
    of_outputs, of_trend = of_parts.reshape(len(logs), -1, len(y)), of_parts[:, 2].sum(1)
    of_sum = net.head @ of_outputs
    of_second = of_sum * (second + second_gate * (1 - second))
    of_first = (of_sum + net.hidden @ of_second) * (first + first_gate * (1 - first))
    visible, features = visible_features(model), shapes.features
    entry = (net.entry * visible[..., None]).swapaxes(0, 1).reshape(len(features), -1)
    of_features = entry @ of_first.reshape(-1, len(y)) + (net.trend * visible).T @ of_trend
    of_y = (of_features * _levelled_slope(features, LARGEST_FEATURE))[2 * a : a + dim]
    of_y -= of_parts[a:, 1].sum(1)
    return totals.sum() / len(y) + float(model.log_det), [
        features @ of_first.mT * visible[..., None], of_first.sum(2),
        first @ of_second.mT, of_second.sum(2),
        (first + second) @ of_outputs.mT, of_outputs.sum(2),
        of_trend @ features.T * visible,
        of_y @ rows[:, a:dim] + np.linalg.inv(model.frame).T,
    ]  # fmt: skip


def _levelled_slope(output: np.ndarray, limit: float) -> np.ndarray:
    room = np.maximum(1 - (output / limit) ** 2, 0)
    return room * np.sqrt(room)
