"""Label switching: components of a model, such as two decays, that can trade places.

It is the commonest cause of several modes. Ten fits all end in one of two such modes once in 500
runs, and where the budget allows only five, once in 16. A few single calls settle the matter.
"""

from __future__ import annotations

import itertools

import numpy as np

from ...core.calls import SEARCH
from ...core.space import Space
from ..context import Asking, Batch, Context

_LARGEST = 6  # parameters of a component, and components of a model
_MOST_EACH = 4  # exchanges for each parameter. More mean many alike parameters, not components


def mirror_images(x: np.ndarray, most: int, context: Context) -> Asking[np.ndarray]:
    """The ids of up to `most` calls that have the very value of `x`, with components exchanged."""
    orders = exchanges(context.problem.space)
    if not 0 < len(orders) <= min(_MOST_EACH * len(x), context.calls_left // 4):
        return np.empty(0, int)
    ids = yield Batch(np.vstack([x, x[orders]]), SEARCH)
    values = context.calls.values(ids)
    orders = orders[np.isclose(values[1:], values[0], rtol=1e-9, atol=1e-6)]
    images, seen = [x], {x.tobytes()}
    for image in images:  # which grows, until the exchanges lead to nothing new
        for new in image[orders]:
            if new.tobytes() not in seen and len(images) <= most:
                seen.add(new.tobytes())
                images.append(new)
    return (yield Batch(np.array(images)[1:], SEARCH))


def exchanges(space: Space) -> np.ndarray:
    """Orders of the parameters that exchange two neighbouring components, and keep all bounds.

    Parameters are listed either component by component, or kind by kind.
    """
    dim, found, bounds = space.dim, set(), np.c_[space.low, space.high]
    for first, size in itertools.product(range(dim), range(1, _LARGEST + 1)):
        layouts = [(1, size), *((count, 1) for count in range(2, _LARGEST + 1))]
        for stride, gap in layouts:
            one = first + stride * np.arange(size)
            if one[-1] + gap < dim:
                order = np.arange(dim)
                order[one], order[one + gap] = one + gap, one
                if (bounds[order] == bounds).all():
                    found.add(tuple(order))
    return np.array(sorted(found), int).reshape(-1, dim)
