"""The settings that steer a run. None of them affects exactness.

`benchmarks/mechanisms.py` switches each mechanism off through these, and measures what is lost. A
numerical routine keeps its own step sizes, grids and limits on iterations.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

MEASURING_CALLS = 24  # fresh draws give a surrogate's error to about 15%


@dataclass(frozen=True)
class Settings:
    # The search
    search_share: float = 0.45
    """Of the budget. A mode is of no use without calls left to explore around it."""
    eager_share: float = 0.2
    """Of the budget. Past it, fits that a conclusive search can spare wait until learning ends."""
    agreeing_fits: int = 10
    """Fits that should reach the posterior. The odds of missing one of two modes are then 2**-9.
    With under half as many, from a search that the budget has cut short, the run does not converge.
    """
    residual_test: bool = True
    """Whether fewer fits will do, where the best leaves no pattern in the data."""
    screened_draws: int = 2
    """A fit starts at the best of so many draws of the prior. More would favour dull plateaus."""
    scattered_draws: int = 80
    """For each parameter, where the residuals cannot be tested. Fits start at the oddest."""
    pull: float = 0.1
    """Of the prior's precision: a spring to each fit's start, which spreads fits over plateaus."""
    patience: float = 6.0
    """A fit is given up if it would need more such gains as its last, to catch up with the best."""
    crossover: float = 0.5
    """The share of later fits that keep part of the best point, and draw the rest afresh."""
    exchanges: bool = True
    """Whether single calls test if components of the model can trade places."""
    most_modes: int = 12
    """More usually means a symmetry that the user can break."""
    worthless_mode: float = 12.0
    """Nats of mass below the best. A Laplace estimate can be wrong by several."""

    # Noise
    harmless_noise: float = 0.05
    """Nats. Rounding and solver tolerances make this much, and it moves no interval."""
    hopeless_noise: float = 3.0
    """Nats. A draw then takes about 8,000 calls."""

    # Learning
    round_growth: float = 1 / 3
    """A round's calls over warm-up's so far: few refits, and few calls past the last useful one."""
    refit_gain: float = 0.4
    """The share of rejections that one more round is expected to remove."""
    warm_up_share: float = 0.6
    """Of the budget. After it there are draws, even if the verdict must doubt them."""
    poorest_acceptance: float = 0.15
    """Below it a few weights decide every mean, so the evidence and the checks say little."""
    most_setbacks: int = 2
    """Hopeless rounds that are remembered. Walkers stay near good calls for as many good rounds."""
    doubt: float = 1.0
    """How much of an emulator's own error is added to the noise."""
    metric_iterations: int = 12
    """Of the optimiser that learns an emulator's metric, in each round."""
    warps: bool = True
    """Whether an emulator's inputs may be exponentials, which turn a cliff into a slope."""
    straighten: bool = True
    """Whether networks and mixtures are fitted in coordinates that straighten a curved ridge."""
    flat_frames: bool = True
    """Whether networks may take the priors' own scales, where bounds cut the posterior off."""
    least_fading: float = 0.25
    """How little a hopeless value is discounted, while a network's draws are mostly such."""

    # Walking
    hamiltonian_share: float = 0.5
    """Of the moves, at most."""
    local_metrics: int = 24
    """Besides one for each mode. They free the walkers in corners where a sheet has turned."""
    most_components: int = 32
    """Of the mixture that is fitted to the walkers."""
    scouts: float = 0.25
    """For each walker. Where a mixture is too thin, walkers seldom come and long stay."""
    profiles: bool = True
    """Whether a surrogate's ridges are followed to their ends, for walkers and tips to start."""
    correlation: float = 0.07
    """Between the ends of a transition. Less would buy little ESS with much walking."""
    longest_transition: float = 14_000.0
    """Nominal microseconds, for each true call."""
    balancing: float = 1_000.0
    """Nominal microseconds, for each true call, that may go on longer paths to subsample."""
    floor_depth: float = 4.0
    """Nats below the best call that a surrogate may promise. A hole would take every walker."""
    tail_easing: float = 0.5
    """How far exact proposals are widened in the tails, where too few cost more than too many."""

    # Checks
    missing_mass: float = 0.01
    """The share of the posterior that may be underrated."""
    underrated: float = 2.0
    """Nats, on top of the usual error, from which a chain would seldom come and slowly go."""
    blind_share: float = 0.125
    """Of a round's calls, for points that owe nothing to the learned energy."""
    tip_calls: int = 3
    """At each end of each parameter, in a round that may be the last."""
    detours: bool = True
    """Whether a fit from a hopeless call looks for a turn of the ridge, before learning ends."""
    outlier_fits: int = 3
    """The most fits that may start from far, underrated calls, and find nothing new."""
    stubborn_rounds: int = 4
    """Failed in a row, before true calls follow ridges. That takes as long as a dozen rounds."""
    sampling_checks: float = 0.03
    """Of the calls while draws are kept, so that a longer run is also better checked."""

    # Approximate draws
    approximate_error: float = 0.25
    """Nats. At worst that moves an interval's ends by a quarter of a standard deviation."""

    # Random simulators
    correction: bool = True
    """Whether an energy that is trained by BCE may correct the base of a learned likelihood."""

    @property
    def thorough_fits(self) -> int:
        """Where fits end at several heights. A basin of an eighth of the prior is seldom missed."""
        return 4 * self.agreeing_fits


_CURRENT = ContextVar("settings", default=Settings())  # noqa: B039


def current() -> Settings:
    """Those that a run takes when it is made, and keeps."""
    return _CURRENT.get()


@contextlib.contextmanager
def using(settings: Settings) -> Iterator[None]:
    """For benchmarks and tests: the runs that are made inside take these settings."""
    token = _CURRENT.set(settings)
    try:
        yield
    finally:
        _CURRENT.reset(token)
