"""From a simulator's outputs to the few numbers that are regressed, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_MOST_COMPONENTS = 48


@dataclass(frozen=True, eq=False)
class Encoding:
    """Outputs, or their logarithms, are `mean + codes @ basis`."""

    signs: np.ndarray  # of the columns that enter by their logarithm, and 0 for the others
    mean: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(
        cls,
        outputs: np.ndarray,
        weights: np.ndarray,
        logarithmic: bool,
        most: int = _MOST_COMPONENTS,
    ) -> tuple[Encoding, np.ndarray]:
        """The principal components of the standardised outputs, and the codes of these rows."""
        missing = ~np.isfinite(outputs)
        signs = ((outputs > 0) | missing).all(0) * 1.0 - ((outputs < 0) | missing).all(0)
        signs *= logarithmic
        values = np.log(np.abs(outputs), out=outputs.copy(), where=signs != 0)
        # The comparison took these calls, so it ignores the numbers that they lack.
        values[missing] = 0
        share = weights @ ~missing
        mean = np.where(share > 0, weights @ values / share, outputs[0])
        values -= mean
        values[missing] = 0
        scale = np.sqrt(np.einsum("i,ij,ij->j", weights, values, values) / weights.sum())
        scale = np.maximum(scale, 1e-13 * np.abs(np.nan_to_num(mean)) + 1e-300)
        values /= scale
        weighted = np.sqrt(weights)[:, None] * values
        if values.shape[1] <= len(values):
            axes = np.linalg.eigh(weighted.T @ weighted)[1][:, -most:]
        else:
            rows = np.linalg.eigh(weighted @ weighted.T)[1][:, : -most - 1 : -1]
            axes = np.linalg.qr(weighted.T @ rows)[0]
        return cls(signs, mean, axes.T * scale), values @ axes

    def rebased(self, origin: np.ndarray, axes: np.ndarray) -> Encoding:
        """For new codes, of which the present ones are `origin + new @ axes`."""
        return replace(self, mean=self.mean + origin @ self.basis, basis=axes @ self.basis)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        outputs = codes @ self.basis
        outputs += self.mean
        if self.signs.any():
            np.exp(outputs, out=outputs, where=self.signs != 0)
            np.negative(outputs, out=outputs, where=self.signs < 0)
        return outputs
