"""Compiling ahead, in a thread, while a slow model is busy with the climb.

It changes no draw. Without it, every worker would stand idle for each compilation.
"""

from __future__ import annotations

import importlib
import threading
from collections.abc import Iterator

import jax
import numpy as np

from ..core.space import Space
from ..surrogates.values.regression import Relevance, fit_values
from .climb import Peak
from .guide import Guide
from .surrogate import Surrogate
from .walkers import Gait
from .warp import Warp

_SLOW_SECONDS = 0.05  # a call: the climb of a quicker model would be over too soon
_ROWS = 2_000  # enough that a large network is fitted as it will be in the run


def rehearse(space: Space, seconds_a_call: float) -> None:
    if seconds_a_call > _SLOW_SECONDS:
        threading.Thread(target=_perform, args=(space,), name="leapfit-rehearsal").start()


def _perform(space: Space) -> None:
    with jax.enable_x64(True), np.errstate(all="ignore"):
        for _ in _acts(space):
            if not threading.main_thread().is_alive():  # the program is waiting to exit
                return


def _acts(space: Space) -> Iterator[object]:
    """What a run on a standard Gaussian would compile, in the order that it is needed."""
    rng, dim = np.random.default_rng(0), space.dim
    peak = Peak(np.zeros(dim), np.eye(dim), 0.0, np.zeros(dim, dtype=bool))
    surrogate = Surrogate.at_peaks(space, Warp.identity(dim), [peak], rng)
    yield Guide.tuned(surrogate, np.zeros((1, dim)), 0.0, Gait(), 0, rng)
    while True:
        mode, ones = surrogate.modes[0], np.ones(_ROWS)
        z = rng.normal(size=(len(ones), len(mode.base)))
        yield fit_values(mode, z, ones, ones, Relevance(dim, 1), 1.0, 1, rng)
        if not surrogate.can_grow:
            break
        surrogate = surrogate.grown(rng)
    yield importlib.import_module("arviz_stats.base")
