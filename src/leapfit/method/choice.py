"""From the form of the user's model to the parts of the method. Nothing else tells forms apart."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..problem.gaussian import Gaussian
from ..problem.prior import Prior
from ..problem.problem import MAX_PARAMETERS, Problem, too_many
from ..surrogates.field.regression import Inputs
from ..surrogates.field.surrogate import FieldEmulator
from ..surrogates.kernel.settings import KernelFinite, KernelLite, KernelSettings
from ..surrogates.outputs.surrogate import Emulator
from ..surrogates.protocol import Comparison, Surrogate
from ..surrogates.values.surrogate import Values
from .checks.ridges.following import follow_ridges
from .context import Earlier, Optimiser, Parts
from .draw.approximate import Approximate
from .draw.exact import Exact
from .field.checks import tips, widened
from .field.proposal import tune
from .field.start import begin_field
from .goal import Goal
from .start.earlier import borrow_outputs, borrow_values
from .start.gauss_newton import gauss_newton
from .start.quasi_newton import quasi_newton
from .start.residuals import leaves_a_pattern

NAMED = {"kernel-lite": KernelLite, "kernel-finite": KernelFinite}


def choose_parts(
    problem: Problem, surrogate: Any, comparison: Comparison | None, earlier: Earlier | None,
    prior: Prior | None = None,
) -> Parts:  # fmt: skip
    if surrogate is not None and problem.space.dim > MAX_PARAMETERS:
        raise too_many(problem.space.dim, "surrogate is given")
    count = len(problem.costly)
    each = 80 if problem.noisy else 50  # noise calls for central differences
    optimiser = Optimiser(quasi_newton, each * problem.space.dim, randomised=False)
    borrow = earlier and partial(borrow_values, earlier)
    if problem.noisy:  # the mean outputs of a random simulator say little of its mean likelihood
        comparison = None
    if comparison is not None:
        run, judge = partial(gauss_newton, comparison), partial(leaves_a_pattern, comparison)
        optimiser = Optimiser(run, 6 * count + 14, randomised=True, judge=judge)
        if earlier and earlier.slow:
            borrow = partial(borrow_outputs, earlier, comparison)
    if comparison is None or surrogate is not None:
        return Parts(optimiser, *_of_values(problem, surrogate, earlier), borrow, follow_ridges)
    slow = problem.costly
    whole = problem.resolution[slow] > 0
    begin = partial(Emulator.begin, comparison=comparison, slow=slow, whole=whole)
    if earlier and not earlier.slow:  # values without outputs teach an emulator nothing
        borrow = partial(borrow_values, earlier, teach=False)
    parts = Parts(optimiser, begin, {"comparison": comparison}, borrow)
    return _of_field(parts, prior.field, slow) if problem.field and prior and prior.field else parts


def _of_field(parts: Parts, gaussians: tuple[Gaussian, ...], slow: np.ndarray) -> Parts:
    brought: dict[str, Any] = parts.brought | {"inputs": Inputs(gaussians, slow)}
    return parts._replace(
        surrogate=partial(FieldEmulator.begin, **brought), brought=brought | {"field": gaussians},
        begin=partial(begin_field, gaussians), tune=tune, checks=widened, tips=tips,
    )  # fmt: skip


def choose_goal(surrogate: Any, approximate: bool) -> Goal:
    if approximate:
        return Approximate()
    if not is_kernel_hmc(surrogate):
        return Exact()
    from .draw.kernel_hmc import KernelHMC  # needs JAX

    return Exact(partial(KernelHMC.begin, _kernel_settings(surrogate)), proposes=False)


def is_kernel_hmc(surrogate: Any) -> bool:
    return isinstance(surrogate, str | KernelSettings)


def _of_values(
    problem: Problem, surrogate: Any, earlier: Earlier | None
) -> tuple[Any, dict[str, Any]]:
    """How a surrogate of the log-density begins, and what the user has brought to it."""
    if isinstance(surrogate, type) and issubclass(surrogate, Surrogate):
        return surrogate.begin, {"kind": surrogate}
    if surrogate is None:
        return Values.begin, {}
    # Only from here on is JAX needed, which is slow to import.
    from ..core.energy import Energy
    from ..surrogates.given import Given, check_energy
    from ..surrogates.kernel.kernels import check_samples

    if is_kernel_hmc(surrogate):
        settings = _kernel_settings(surrogate)
        for name, used in ("multimodal=True", problem.multimodal), ("warm_start", earlier):
            if used:
                raise InputError(f"{name} works only without Kernel HMC. Leave out one of the two.")
        check_samples(settings, problem.space)
        return Values.begin, {}
    given = surrogate if isinstance(surrogate, Energy) else getattr(surrogate, "energy", None)
    if not isinstance(given, Energy):
        raise _unknown(surrogate)
    check_energy(given, problem.space.dim)
    return partial(Given.begin, given=given), {"given": given}


def _kernel_settings(surrogate: str | KernelSettings) -> KernelSettings:
    if isinstance(surrogate, str) and surrogate not in NAMED:
        raise _unknown(surrogate)
    return NAMED[surrogate]() if isinstance(surrogate, str) else surrogate


def _unknown(surrogate: Any) -> InputError:
    if isinstance(surrogate, type):
        found = f"the class {surrogate.__name__}, not an instance of it"
    else:
        found = (
            repr(surrogate) if isinstance(surrogate, str) else f"of type {type(surrogate).__name__}"
        )
    return InputError(
        f'surrogate is {found}. Give None for the default, "kernel-lite", "kernel-finite", a '
        "KernelLite or KernelFinite, a leapfit.Energy, or a density from leapfit.fit."
    )
