"""Normalised energies that can be drawn from exactly: mixtures, and blends of any such.

They work in the coordinates of `coordinates.py`: first the angles, then the columns on the line.
An angle `z` has the period `2 pi / turn`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import gammaln, i0e

from ...core.energy import Energy
from .codes import Sizes, draw_codes, slots


class Tractable(Energy):
    """An energy whose `exp(-energy)` integrates to one."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent, exact draws."""

    @abstractmethod
    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        """Minus the energy of each row. In NumPy, so nothing is compiled."""


class Mixture(Tractable):
    """Each component is von Mises in each angle, and Student-t in the other columns together.

    In a code, its concentration is zero, and each level has a probability of its own.
    """

    turn: Float[np.ndarray, " a"]
    weights: Float[np.ndarray, " k"]
    log_peaks: Float[np.ndarray, " k"]  # of each component, before its weight
    means: Float[np.ndarray, "k d"]
    concentrations: Float[np.ndarray, "k a"]
    whiteners: Float[np.ndarray, "k l l"]
    dof: Float[np.ndarray, " k"]
    levels: Sizes = eqx.field(static=True, default=())
    log_odds: Float[np.ndarray, "k s"] | None = None  # of each level, against an even share

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        angles, lines = len(self.turn), self.whiteners.shape[1]
        logs = jnp.log(self.weights) + self.log_peaks
        if lines:
            stretch = 1 + self._squares(z[angles:]) / self.dof  # log1p takes twice as long
            logs -= 0.5 * (self.dof + lines) * jnp.log(stretch)
        if self.log_odds is not None:
            logs += jnp.asarray(self.log_odds)[:, slots(z, self.levels, jnp)].sum(1)
        for i in range(len(self.levels), angles):
            # sin((z - mean) / 2), expanded so that no sine is taken for each pair.
            half, own = 0.5 * self.turn[i] * z[i], 0.5 * self.turn[i] * self.means[:, i]
            chord = jnp.sin(half) * jnp.cos(own) - jnp.cos(half) * jnp.sin(own)
            logs -= 2 * self.concentrations[:, i] * chord**2
        return -jax.nn.logsumexp(logs)

    def _squares(self, z: Float[Array, " l"]) -> Float[Array, " k"]:
        means, whiteners = self.means[:, len(self.turn) :], jnp.asarray(self.whiteners)
        if len(z) > 3:
            offsets = jnp.einsum("kij,kj->ik", whiteners, means)
            white = (z @ whiteners.transpose(2, 1, 0).reshape(len(z), -1)).reshape(len(z), -1)
            return ((white - offsets) ** 2).sum(0)
        # Spelled out, a few columns fuse into one loop over components.
        gaps = [z[j] - means[:, j] for j in range(len(z))]
        rows = [sum(whiteners[:, i, j] * gaps[j] for j in range(i + 1)) for i in range(len(z))]
        return jnp.asarray(sum(row**2 for row in rows))

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        size = 1 + 200_000 // max(self.means.size, 100)
        return in_chunks(lambda part: log_sum_exp(self.component_logs(part), 0), rows, size)

    def component_logs(self, rows: np.ndarray) -> np.ndarray:
        """The log of each component's weight times its density, of shape (components, rows)."""
        angles, dof = len(self.turn), self.dof[:, None]
        around = slice(len(self.levels), angles)
        gaps = rows.T - self.means[..., None]
        squares = ((self.whiteners @ gaps[:, angles:]) ** 2).sum(1)
        chords = np.sin(self.turn[around, None] * gaps[:, around] / 2)
        logs = -0.5 * (dof + self.whiteners.shape[1]) * np.log1p(squares / dof)
        logs -= 2 * (self.concentrations[:, around, None] * chords**2).sum(1)
        if self.log_odds is not None:
            logs += self.log_odds[:, slots(rows, self.levels).T].sum(1)
        return logs + (np.log(self.weights) + self.log_peaks)[:, None]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        angles, lines, parts = len(self.turn), self.whiteners.shape[1], []
        counts = rng.multinomial(count, self.weights / self.weights.sum())
        for k, n in zip(np.flatnonzero(counts), counts[counts > 0], strict=True):
            around = rng.vonmises(0, self.concentrations[k], (n, angles)) / self.turn
            white = rng.normal(size=(n, lines))
            white /= np.sqrt(rng.chisquare(self.dof[k], (n, 1)) / self.dof[k])
            along = np.linalg.solve(self.whiteners[k], white.T).T
            parts.append(self.means[k] + np.hstack([around, along]))
            if self.log_odds is not None:
                log_odds = np.broadcast_to(self.log_odds[k], (n, self.log_odds.shape[1]))
                parts[-1][:, : len(self.levels)] = draw_codes(log_odds, self.levels, rng)
        return rng.permutation(np.vstack(parts))

    def odds_of(self, is_kept: np.ndarray) -> tuple[Sizes, np.ndarray | None]:
        """The `levels` and `log_odds` of some columns."""
        own = is_kept[: len(self.levels)]
        if self.log_odds is None or not own.any():
            return (), None
        kept = tuple(np.compress(own, self.levels).tolist())
        return kept, self.log_odds[:, np.repeat(own, self.levels)]

    def of_codes(self) -> Mixture:
        """The marginal density of the codes."""
        count = len(self.levels)
        return mixture_of(
            self.turn[:count], self.weights, self.means[:, :count], self.concentrations[:, :count],
            self.whiteners[:, :0, :0], self.dof, self.levels, self.log_odds,
        )  # fmt: skip


def mixture_of(
    turn: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    concentrations: np.ndarray,
    whiteners: np.ndarray,
    dof: np.ndarray,
    levels: Sizes = (),
    log_odds: np.ndarray | None = None,
) -> Mixture:
    """The whiteners must be lower triangular."""
    lines = whiteners.shape[1]
    log_peaks = gammaln((dof + lines) / 2) - gammaln(dof / 2) - lines / 2 * np.log(dof * np.pi)
    log_peaks += np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(1)
    log_peaks += np.log(turn / (2 * np.pi * i0e(concentrations))).sum(1)
    return Mixture(
        turn, weights, log_peaks, means, concentrations, whiteners, dof, levels, log_odds
    )


class Blend(Tractable):
    """A weighted average of densities."""

    weights: Float[np.ndarray, " m"]
    members: tuple[Tractable, ...]

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        energies = jnp.stack([member(z) for member in self.members])
        return -jax.nn.logsumexp(jnp.log(self.weights) - energies)

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        logs = np.array([member.log_pdf(rows) for member in self.members])
        return log_sum_exp(np.log(self.weights)[:, None] + logs, 0)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        counts = rng.multinomial(count, self.weights / self.weights.sum())
        parts = [member.draw(rng, n) for member, n in zip(self.members, counts, strict=True) if n]
        return rng.permutation(np.vstack(parts))


def log_sum_exp(logs: Any, axis: int, xp: Any = np) -> Any:
    """For finite values. SciPy's takes several times as long on small arrays."""
    if xp is not np:
        return jax.nn.logsumexp(logs, axis)
    top = logs.max(axis, keepdims=True)
    return top.squeeze(axis) + np.log(np.exp(np.maximum(logs - top, -60)).sum(axis))


def in_chunks(function: Callable[[Any], Any], rows: np.ndarray, size: int) -> np.ndarray:
    """A few rows at a time, so that the work stays in the cache."""
    return np.concatenate([function(rows[i : i + size]) for i in range(0, len(rows), size)])
