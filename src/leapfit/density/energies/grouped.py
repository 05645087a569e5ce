"""Models of a table with discrete columns: those come first, and the others given them."""

from __future__ import annotations

import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax

from .autoregressive import Autoregressive
from .codes import Sizes, choose, described, levels_of
from .correction import unrolled
from .mixture import Tractable, in_chunks, log_sum_exp

_BATCH = 2048

Gate = tuple[int, int]  # a code, and the level of it at which a line is in use


class Logistic(Tractable):
    """Codes, each by a multinomial logistic regression on those before it."""

    levels: Sizes = eqx.field(static=True)
    slopes: tuple[Float[np.ndarray, "f k"], ...]  # on the first `f` features of `described`
    intercepts: tuple[Float[np.ndarray, " k"], ...]

    def __call__(self, z: Float[Array, " c"]) -> Float[Array, ""]:
        return -self._log_pdf(z[None], jnp)[0]

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        return in_chunks(self._log_pdf, rows, _BATCH)

    def _log_pdf(self, rows: Any, xp: Any = np) -> Any:
        features, own, total = described(rows, self.levels, xp), levels_of(rows, self.levels, xp), 0
        for i, (slopes, intercepts) in enumerate(zip(self.slopes, self.intercepts, strict=True)):
            logits = features[:, : len(slopes)] @ slopes + intercepts
            total += logits[xp.arange(len(rows)), own[:, i]] - log_sum_exp(logits, 1, xp)
        return total

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        def drawn(z: np.ndarray) -> np.ndarray:
            features = np.empty((len(z), 0))
            for i, size in enumerate(self.levels):
                logits = features @ self.slopes[i] + self.intercepts[i]
                z[:, i] = choose(softmax(logits, 1), rng) + 0.5
                features = np.hstack([features, described(z[:, i, None], (size,))])
            return z

        return in_chunks(drawn, np.empty((count, len(self.levels))), _BATCH)


class Known(eqx.Module):
    """The first columns of a row, as features to predict the next ones from."""

    levels: Sizes = eqx.field(static=True)
    turn: Float[np.ndarray, " a"]  # of the angles that are no codes
    gates: tuple[Gate, ...] = eqx.field(static=True)  # of the last lines

    def features(self, z: Any, xp: Any = np) -> Any:
        plain = z.shape[1] - len(self.gates)
        parts = [described(z, self.levels, xp)]
        parts.append(unrolled(z[:, len(self.levels) : plain], self.turn, xp))
        for i, gate in enumerate(self.gates, plain):
            parts.append(xp.where(self.is_open(z, gate, xp), z[:, i], 0)[:, None])
        return xp.concatenate(parts, 1)

    def is_open(self, z: Any, gate: Gate, xp: Any = np) -> Any:
        return levels_of(z, self.levels, xp)[:, gate[0]] == gate[1]


class Centring(eqx.Module):
    """Takes from each column on the line what a linear regression on some features expects."""

    means: Float[np.ndarray, " f"]
    gains: Float[np.ndarray, " f"]  # which standardise the features
    slopes: Float[np.ndarray, "f d"]  # zero for an angle
    spread: Float[np.ndarray, " d"]  # of what is left

    def context(self, features: Any) -> Any:
        return (features - self.means) * self.gains

    def forward(self, columns: Any, features: Any, xp: Any = np) -> Any:
        """The residuals, followed by the context: rows for an `Autoregressive`."""
        context = self.context(features)
        return xp.concatenate([(columns - context @ self.slopes) / self.spread, context], 1)


class Extended(Tractable):
    """A density of the first columns, times that of the others given those.

    With a `gate`, there is one other column, and it is standard normal noise where that is shut.
    """

    first: Tractable
    known: Known
    centring: Centring
    rest: Autoregressive
    gate: Gate | None = eqx.field(static=True)

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return self.first(z[: -len(self.centring.spread)]) - self._log_rest(z[None], jnp)[0]

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        first = self.first.log_pdf(rows[:, : -len(self.centring.spread)])
        return first + in_chunks(self._log_rest, rows, _BATCH)

    def _log_rest(self, rows: Any, xp: Any = np) -> Any:
        count = len(self.centring.spread)
        centred = self.centring.forward(
            rows[:, -count:], self.known.features(rows[:, :-count], xp), xp
        )
        logs = self.rest.log_pdf(centred) if xp is np else -self.rest(centred[0])[None]
        logs = logs - xp.log(self.centring.spread).sum()
        if self.gate is None:
            return logs
        noise = -0.5 * (rows[:, -1] ** 2 + math.log(2 * math.pi))
        return xp.where(self.known.is_open(rows, self.gate, xp), logs, noise)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        def completed(first: np.ndarray) -> np.ndarray:
            context = self.centring.context(self.known.features(first))
            rest = self.rest.draw_given(rng, context) * self.centring.spread
            rest += context @ self.centring.slopes
            if self.gate is not None:
                is_shut = ~self.known.is_open(first, self.gate)
                rest[is_shut, 0] = rng.normal(size=is_shut.sum())
            return np.hstack([first, rest])

        return in_chunks(completed, self.first.draw(rng, count), _BATCH)
