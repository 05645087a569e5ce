"""From the `surrogate` and `warm_start` arguments to a sampling method."""

from __future__ import annotations

from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core.calls import Calls
from ..core.energy import Energy
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.records import Report
from ..surrogates.kernel.settings import KernelFinite, KernelLite, KernelSettings
from .given import GivenEnergy
from .kernel_frozen import FrozenKernelHMC
from .kernel_hmc import KernelHMC
from .rounds import Method

NAMED = {"kernel-lite": KernelLite, "kernel-finite": KernelFinite}


def choose_method(problem: Problem, surrogate: Any, earlier: tuple[Calls, Report] | None) -> Method:
    if surrogate is None:
        from .learned import Learned

        return Learned(earlier)
    chosen = _recognise(surrogate)
    for name, used in (("multimodal=True", problem.multimodal), ("warm_start", earlier)):
        if used:
            raise InputError(
                f"{name} works only with the default surrogate. Leave out one of the two."
            )
    if isinstance(chosen, Energy):
        _check_energy(chosen, problem.space.dim)
        return GivenEnergy(chosen)
    return KernelHMC(chosen) if chosen.samples is None else FrozenKernelHMC(chosen, problem.space)


def _recognise(surrogate: Any) -> Energy | KernelSettings:
    if isinstance(surrogate, str) and surrogate in NAMED:
        return NAMED[surrogate]()
    if isinstance(surrogate, Energy | KernelSettings):
        return surrogate
    if isinstance(energy := getattr(surrogate, "energy", None), Energy):
        return energy
    if isinstance(surrogate, type):
        found = f"the class {surrogate.__name__}, not an instance of it"
    else:
        kind = f"of type {type(surrogate).__name__}"
        found = repr(surrogate) if isinstance(surrogate, str) else kind
    raise InputError(
        f'surrogate is {found}. Give None for the default, "kernel-lite", "kernel-finite", a '
        "KernelLite or KernelFinite, a leapfit.Energy, or a density from leapfit.fit."
    )


def _check_energy(energy: Energy, dim: int) -> None:
    remedy = f"It must take a vector of {dim} and return one real number, using jax.numpy."
    try:
        with jax.enable_x64(True):
            output = eqx.filter_eval_shape(energy, np.zeros(dim))
            if scalar := getattr(output, "shape", None) == ():
                eqx.filter_eval_shape(jax.grad(energy), np.zeros(dim))
    except Exception as error:
        raise InputError(
            f"The surrogate cannot be evaluated and differentiated at a point like x0. {remedy} "
            f"It raised {type(error).__name__}: {error}"
        ) from error
    if not scalar:
        found = getattr(output, "shape", None)
        what = f"an array of shape {found}" if found else f"a {type(output).__name__}"
        raise InputError(f"The surrogate returns {what}. {remedy}")
