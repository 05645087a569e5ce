"""The public settings of Kernel HMC."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import InputError
from ...problem.problem import whole_number


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelSettings:
    bandwidth: float | None = None
    regulariser: float | None = None
    size: int = 300
    step_size: float | tuple[float, float] | None = None
    steps: int | tuple[int, int] | None = None
    samples: ArrayLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        checked = {
            "bandwidth": _positive,
            "regulariser": _positive,
            "step_size": lambda name, value: _range(name, value, _positive),
            "steps": lambda name, value: _range(name, value, _count),
            "samples": _rows,
        }
        object.__setattr__(self, "size", _count("size", self.size))
        for name, check in checked.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelLite(KernelSettings):
    """Kernel HMC with kernels on a subsample of the draws. Pass it as `surrogate=`.

    A setting left at None is chosen automatically. Lengths are in the posterior's standard
    deviations; with `samples`, they are in the user's units.

    Args:
        bandwidth: The `s` of the kernel `exp(-|x - z|^2 / s)`: a squared length.
        regulariser: The strength of the penalty on the coefficients.
        size: The most draws that carry a kernel.
        step_size: The leapfrog step, or a range (low, high) to draw it from.
        steps: The number of leapfrog steps, or a range (low, high) with both ends included.
        samples: Rows to fit once. The surrogate is then frozen, and chains start at `x0`.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelFinite(KernelSettings):
    """Kernel HMC with random Fourier features. Pass it as `surrogate=`.

    Args:
        size: The number of features.
        bandwidth, regulariser, step_size, steps, samples: As for `KernelLite`.
    """


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. Give a positive number, or None to have it chosen.")
    return float(value)


def _count(name: str, value: Any) -> int:
    return whole_number(name, value, least=1)


def _range(name: str, value: Any, check: Any) -> tuple[Any, Any]:
    ends = list(value) if np.iterable(value) and not isinstance(value, str) else [value, value]
    ends = [check(name, end) for end in ends]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{name} is {value!r}. Give one number, or a range (low, high).")
    return ends[0], ends[1]


def _rows(name: str, value: Any) -> np.ndarray:
    remedy = "Give rows of shape (n, d), or draws of shape (chains, n, d)."
    try:
        rows = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers. {remedy}") from error
    if not 1 <= rows.ndim <= 3 or not rows.size:
        raise InputError(f"{name} has shape {rows.shape}. {remedy}")
    if not np.isfinite(rows).all():
        raise InputError(f"{name} holds NaN or infinite values. Drop those rows.")
    rows = rows.reshape(-1, rows.shape[-1] if rows.ndim > 1 else 1)
    rows.flags.writeable = False
    return rows
