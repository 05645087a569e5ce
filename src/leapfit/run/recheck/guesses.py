"""Whether a new `x0` asks about another mode than the one that a store holds."""

from __future__ import annotations

import numpy as np

from ...core.errors import FileError
from ...core.records import Request
from .cheap import CheapParts
from .repeats import Repeater

_MOST_GUESSES = 4
_SHARES = np.array([1.0, 0.8, 0.6, 0.4, 0.2, 0.1])  # of the way from the best draw to a guess
_VALLEY = 5.0  # nats, which is past the noise that a run allows
_SAME_PLACE = 4.0  # standard deviations of the draws


def check_guesses(repeater: Repeater, cheap: CheapParts, old: np.ndarray, new: np.ndarray) -> None:
    """Raise if the density dips on the straight way from a new guess to the stored draws.

    A guess amid the draws, or beside an old one, costs no call.
    """
    stored = repeater.stored
    space, bulk = stored.space, stored.calls.points[stored.bulk]
    best, spread = bulk[stored.values[stored.bulk].argmax()], bulk.std(0) + 1e-300
    known = np.vstack([best, old])
    gaps = np.array([np.abs(space.offset(known, guess) / spread).max(1).min() for guess in new])
    for i in np.argsort(-gaps)[: min((gaps > _SAME_PLACE).sum(), _MOST_GUESSES)]:
        x, values = cheap.log_priors(best + _SHARES[:, None] * space.offset(new[i], best))
        allowed = np.flatnonzero(values > -np.inf)
        answers = repeater.answer([Request(0, x[k], int(k)) for k in allowed])
        values[allowed] += [answer.value for answer in answers]
        if (values < np.fmax.accumulate(values) - _VALLEY).any():
            raise FileError(
                f"x0 lies beyond a valley from the draws in {stored.path}, so it may lead to "
                "another mode. To go on with that run, give x0 as before. To start from this x0, "
                "give a new path."
            )
