"""Whether a template's formats have digits enough for the posterior.

A program that is sent rounded values is a model with steps. Rounding adds its mean square to a
parameter's variance, so it is harmless only while it is small beside the posterior's width.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

from .template import DoesNotFit, Placeholder, Template

_MOST_ROUNDING = 0.15  # its root mean square, in standard deviations. This widens them by 1%
_PEAK_SHARE = 0.2  # of the draws. Their shortest interval shows the width of one narrow mode
_PEAK_ALLOWANCE = 1.5  # since the shortest of many intervals is short by chance
_FEWEST_DRAWS, _MOST_VALUES = 50, 100


def rounding_faults(
    templates: Iterable[Template], names: Sequence[str], draws: np.ndarray
) -> tuple[str, ...]:
    """A reason to distrust the draws for each placeholder that is too coarse for them."""
    draws = np.unique(draws.reshape(-1, len(names)), axis=0)
    if len(draws) < max(_FEWEST_DRAWS, 2 * len(names)):
        return ()
    widths, faults = _conditional_sds(draws), []
    for place in (each for template in templates for each in template.placeholders(names)):
        if not place.form or not widths[i := names.index(place.name)]:
            continue
        values = np.sort(draws[:, i])
        peak, peak_width = _peak(values)
        for some, width in (values, widths[i]), (peak, _PEAK_ALLOWANCE * peak_width):
            if (error := _rounding(place, some)) > _MOST_ROUNDING * width:
                faults.append(
                    f"{place} rounds {place.name} by about {error:.1g}, which is too coarse for "
                    "its posterior, so the draws are those of a model with steps. Give the field "
                    "more digits, or use other units or an offset."
                )
                break
    return tuple(dict.fromkeys(faults))


def _conditional_sds(draws: np.ndarray) -> np.ndarray:
    """Of each parameter given the others: steps must also be small beside a ridge's thickness."""
    sds = draws.std(0) * (np.ptp(draws, axis=0) > 0)
    scaled = (draws - draws.mean(0))[:, sds > 0] / sds[sds > 0]
    precision = np.linalg.pinv(scaled.T @ scaled / len(draws), hermitian=True)
    sds[sds > 0] /= np.sqrt(precision.diagonal())
    return sds


def _peak(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The densest of the sorted values, and the SD of a normal with so dense a peak."""
    count = int(_PEAK_SHARE * len(values))
    spans = values[count:] - values[:-count]
    first = int(spans.argmin())
    edge = NormalDist().inv_cdf((1 + _PEAK_SHARE) / 2)
    return values[first : first + count], spans[first] / (2 * edge)


def _rounding(place: Placeholder, values: np.ndarray) -> float:
    errors = [0.0]
    for value in values[:: 1 + len(values) // _MOST_VALUES].tolist():
        with contextlib.suppress(DoesNotFit):  # an approximate draw, which was never sent
            errors.append(float(place.written(value)) - value)
    return float(np.sqrt(np.mean(np.square(errors))))
