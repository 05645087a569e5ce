"""NumPy in, NumPy out: an energy and its gradient on any number of rows, in double precision."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from ...core.compiled import quick_jit
from ...core.energy import Energy

SIZES = (1, 32, 512)  # rows are padded to one of these, so that few shapes are compiled
# XLA keeps little more than one core busy with a chunk, so long tables go to several threads.
_SERIAL_CHUNKS, _THREADS = 8, 3


class Batched:
    """Every leaf of the energy must be an array. They are sent to the device once."""

    def __init__(self, energy: Energy, double: bool = True) -> None:
        leaves, self._structure = jax.tree.flatten(energy)
        self._double = double
        with jax.enable_x64(double):
            self._leaves = jax.device_put([np.asarray(leaf) for leaf in leaves])

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self._over(rows, np.empty(len(rows)), gradient=False)

    def gradients(self, rows: np.ndarray) -> np.ndarray:
        return self._over(rows, np.empty(rows.shape), gradient=True)

    def _over(self, rows: np.ndarray, out: np.ndarray, gradient: bool) -> np.ndarray:
        sizes = SIZES if self._double else SIZES[-1:]
        size = next((size for size in sizes if size >= len(rows)), sizes[-1])

        def fill(start: int) -> None:
            chunk = rows[start : start + size]
            count = len(chunk)
            if count < size:
                chunk = chunk[np.arange(size) % count]
            with jax.enable_x64(self._double):  # each thread has its own setting
                found = _evaluate(self._leaves, chunk, self._structure, gradient)
            out[start : start + count] = np.asarray(found)[:count]

        starts = range(0, len(rows), size)
        for start in starts[:_SERIAL_CHUNKS]:
            fill(start)
        if rest := starts[_SERIAL_CHUNKS:]:
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(fill, rest))
        return out


def energies(energy: Energy, rows: np.ndarray) -> np.ndarray:
    """The energy of each row, in the single precision that training uses."""
    return Batched(energy, double=False).values(rows)


def on_host(energy: Any) -> Any:
    """With NumPy arrays for leaves, which keep their precision when pickled."""
    return jax.tree.map(np.asarray, energy)


@quick_jit(static_argnums=(2, 3))
def _evaluate(leaves: list[Array], rows: Array, structure: Any, gradient: bool) -> Array:
    energy = jax.tree.unflatten(structure, leaves)
    with jax.default_matmul_precision("highest"):  # a GPU would round to ten bits
        return jax.vmap(jax.grad(energy) if gradient else energy)(rows)
