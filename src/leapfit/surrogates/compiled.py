"""An energy in JAX, evaluated with its gradient on any number of NumPy rows."""

from __future__ import annotations

from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core.compiled import on_cpu_in_double, quick_jit
from ..core.energy import Energy

_BLOCK = 32  # rows are padded to this, so that one compiled function serves all


class Compiled:
    """The energy's arrays are laid out once, for many calls."""

    @on_cpu_in_double()
    def __init__(self, energy: Energy) -> None:
        arrays, rest = eqx.partition(energy, eqx.is_array)
        self._arrays, shape = jax.tree.flatten(jax.device_put(arrays))
        leaves, structure = jax.tree.flatten(rest)
        self._static = shape, tuple(leaves), structure

    @on_cpu_in_double()
    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The energies, which are infinite in place of NaN, and their gradients."""
        blocks = np.zeros((max(-(-len(rows) // _BLOCK), 1), _BLOCK, rows.shape[1]))
        blocks.reshape(-1, rows.shape[1])[: len(rows)] = rows
        found = [_evaluate(self._static, self._arrays, block) for block in blocks]
        table = np.concatenate(found)[: len(rows)]
        return np.where(np.isnan(table[:, 0]), np.inf, table[:, 0]), table[:, 1:]


@quick_jit(static_argnums=0)
def _evaluate(static: Any, arrays: Any, rows: Any) -> Any:
    shape, leaves, structure = static
    energy = eqx.combine(jax.tree.unflatten(shape, arrays), jax.tree.unflatten(structure, leaves))
    return jax.numpy.column_stack(jax.vmap(jax.value_and_grad(energy))(rows))
