"""The derivatives of a small network by its weights, at many rows.

Each weight multiplies one input on its way to one output. So a layer's part of the Jacobian is an
outer product at each row, and is kept as its two factors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

_CHUNK = 256  # rows of the Jacobian that stay in the cache
_LARGEST = 1e15  # of a factor, so that a product is finite in single precision


def flatten(weights: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(each) for each in weights])


def unflatten(like: Any, flat: np.ndarray) -> Any:
    parts = np.split(flat, np.cumsum([np.size(each) for each in like])[:-1])
    return like._make(part.reshape(np.shape(each)) for part, each in zip(parts, like, strict=True))


class Jacobian:
    """In single precision: it only sets the direction of a step, which is then judged in double."""

    def __init__(self, layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """For each layer in turn: the slopes by its outputs, and its inputs. A column is a row."""
        self._layers = [(_single(slopes), _single(inputs)) for slopes, inputs in layers]

    def pulled_back(self, slope: np.ndarray) -> np.ndarray:
        """The gradient of a loss that has `slope` at each prediction."""
        slope = _single(slope)
        return flatten([slopes * slope @ inputs.T for slopes, inputs in self._layers]).astype(float)

    def gram(self, curvature: np.ndarray) -> np.ndarray:
        """The upper triangle of the Gauss-Newton matrix, for a `curvature` at each prediction."""
        sizes = [len(slopes) * len(inputs) for slopes, inputs in self._layers]
        gram, root = np.zeros((sum(sizes),) * 2, np.float32, order="F"), _single(np.sqrt(curvature))
        for first in range(0, len(root), _CHUNK):
            rows = slice(first, first + _CHUNK)
            chunk = np.empty((len(gram), count := len(root[rows])), np.float32)
            blocks = np.split(chunk, np.cumsum(sizes)[:-1])
            for (slopes, inputs), block in zip(self._layers, blocks, strict=True):
                products = block.reshape(len(slopes), len(inputs), count)
                np.multiply(slopes[:, None, rows] * root[rows], inputs[:, rows], out=products)
            gram = linalg.blas.ssyrk(1.0, chunk.T, 1.0, gram, trans=1, overwrite_c=True)
        return gram


def _single(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _LARGEST, values, 0).astype(np.float32)
