"""The network that an objective trains to correct a tractable base."""

from __future__ import annotations

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.energy import Energy
from .codes import Sizes, described

LARGEST_FEATURE = 8


def unrolled(z: Any, turn: Float[np.ndarray, " a"], xp: Any = jnp) -> Any:
    """Each angle as two periodic features. The second is the angle itself, if that is narrow."""
    phases = turn * z[..., : len(turn)]
    versines = 2 * xp.sin(phases / 2) ** 2 / turn - 0.5 * turn
    return xp.concatenate([versines, xp.sin(phases) / turn, z[..., len(turn) :]], -1)


def levelled(features: Any, xp: Any = jnp, limit: float = LARGEST_FEATURE) -> Any:
    """Levels off where there are no rows, so that a network does not run on into nonsense."""
    return features / xp.sqrt(1 + (features / limit) ** 2)


class Layers(eqx.Module):
    frequencies: Float[Array | np.ndarray, "f m"]
    entry: Float[Array | np.ndarray, "f+2m h"]
    hidden: tuple[Float[Array | np.ndarray, "h h"], ...]
    biases: tuple[Float[Array | np.ndarray, " h"], ...]
    head: Float[Array | np.ndarray, "h 1+q"]
    direct: Float[Array | np.ndarray, "f q"]
    constant: Float[Array | np.ndarray, ""]


class Network(Energy):
    """A residual SiLU network with learned Fourier features.

    Its head is a scalar plus a sum of squares, which can follow a thin, curved ridge.
    """

    layers: Layers

    def __call__(self, x: Float[Array, " f"]) -> Float[Array, ""]:
        layers, level = self.layers, levelled(x)
        phases = level @ layers.frequencies
        features = jnp.concatenate([level, jnp.sin(phases), jnp.cos(phases)])
        state = jax.nn.silu(features @ layers.entry + layers.biases[0])
        for matrix, bias in zip(layers.hidden, layers.biases[1:], strict=True):
            state += jax.nn.silu(state @ matrix + bias)
        out = state @ layers.head
        return layers.constant + out[0] + 0.5 * ((out[1:] + x @ layers.direct) ** 2).sum()


class Whitened(Energy):
    """An energy on whitened columns, with the angles unrolled."""

    turn: Float[np.ndarray, " a"]
    whitener: Float[np.ndarray, "f f"]
    inner: Energy

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return self.inner(self.whitener @ unrolled(z, self.turn))


class Ramped(Energy):
    """An energy on the columns as they are and whitened, each also seen through soft steps.

    The steps stand at the rows' quantiles. With them a network soon learns an edge or a spike.
    Codes are seen through their own features, and `turn` is of the other angles.
    """

    turn: Float[np.ndarray, " a"]
    axes: Float[np.ndarray, "g f"]
    knots: Float[np.ndarray, "k g"]
    slopes: Float[np.ndarray, "k g"]
    inner: Energy
    levels: Sizes = eqx.field(static=True, default=())

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        y = self.axes @ unrolled(z[len(self.levels) :], self.turn)
        steps = levelled((y - self.knots) * self.slopes, limit=0.5)
        codes = [described(z, self.levels, jnp)] if self.levels else []
        return self.inner(jnp.concatenate([y, steps.ravel(), *codes]))


class Average(Energy):
    members: tuple[Energy, ...]

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return jnp.stack([member(z) for member in self.members]).mean()


def new_network(
    inputs: int, width: int, depth: int, waves: int, squares: int, rng: np.random.Generator
) -> Network:
    """Nearly a standard Gaussian's energy, or with no squares, zero."""

    def matrix(rows: int, columns: int, gain: float = 1.0) -> np.ndarray:
        return rng.normal(0, gain / rows**0.5, (rows, columns))

    layers = Layers(
        frequencies=matrix(inputs, waves),
        entry=matrix(inputs + 2 * waves, width),
        hidden=tuple(matrix(width, width) for _ in range(depth)),
        biases=(np.zeros(width),) * (depth + 1),
        head=np.hstack([np.zeros((width, 1)), matrix(width, squares, 0.1)]),
        direct=np.eye(inputs, squares),
        constant=np.zeros(()),
    )
    return Network(layers)
