"""From the `surrogate` and `simulator` arguments to a kind of surrogate."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.problem import Problem
from .kernel.settings import KernelFinite, KernelLite, KernelSettings
from .outputs.surrogate import Comparison, Emulator
from .protocol import Begin, Surrogate

NAMED = {"kernel-lite": KernelLite, "kernel-finite": KernelFinite}


class Kind(NamedTuple):
    type: type[Surrogate]
    brought: dict[str, Any]  # what the user brings to its `begin`, and a store cannot keep
    start_at_guesses: bool = False  # the chains of its own move
    frugal: Any = None  # takes its place for approximate draws

    def begin(self, frugally: bool) -> Begin:
        return partial(
            (self.frugal if frugally and self.frugal else self.type).begin, **self.brought
        )


def choose_kind(
    problem: Problem, surrogate: Any, comparison: Comparison | None, warm_start: bool
) -> Kind:
    # The mean outputs of a random simulator say little of the mean of its likelihood.
    if surrogate is None and comparison is not None and not problem.noisy:
        return Kind(Emulator, {"comparison": comparison, "slow": problem.costly})
    if isinstance(surrogate, type) and issubclass(surrogate, Surrogate):
        return Kind(surrogate, {})
    # Only from here on is JAX needed, which is slow to import.
    from ..core.energy import Energy
    from .given import Given, check_energy
    from .kernel.surrogate import KernelHMC, check_samples
    from .process.surrogate import Process
    from .values.surrogate import Values

    if surrogate is None:
        return Kind(Values, {}, frugal=Process)
    chosen = NAMED[surrogate]() if isinstance(surrogate, str) and surrogate in NAMED else surrogate
    if not isinstance(chosen, Energy | KernelSettings):
        chosen = getattr(surrogate, "energy", None)
    if isinstance(chosen, Energy):
        check_energy(chosen, problem.space.dim)
        return Kind(Given, {"given": chosen})
    if not isinstance(chosen, KernelSettings):
        raise _unknown(surrogate)
    for name, used in ("multimodal=True", problem.multimodal), ("warm_start", warm_start):
        if used:
            raise InputError(f"{name} works only without Kernel HMC. Leave out one of the two.")
    check_samples(chosen, problem.space)
    return Kind(KernelHMC, {"settings": chosen}, start_at_guesses=chosen.samples is not None)


def is_kernel_hmc(surrogate: Any) -> bool:
    return isinstance(surrogate, str | KernelSettings)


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
