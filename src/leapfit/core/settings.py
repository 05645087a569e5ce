"""The thresholds that steer a run, each with its reason. None of them affects exactness.

A numerical routine keeps its own step sizes, grids and limits on iterations.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Initialisation
    penalty: float = 1e4
    """A constant this far below zero, or below the best value, is a code's way to say -inf."""
    optimisation_share: float = 0.4
    """Of the budget. A mode is of no use without calls left to explore around it."""
    small_gain: float = 0.3
    """Nats. Warm-up makes up so small a climb at no extra cost."""
    harmless_noise: float = 0.05
    """Nats. Rounding and solver tolerances make this much, and it moves no interval."""
    costly_noise: float = 1.5
    """Nats. From here on, a better estimator saves more calls than it costs."""
    hopeless_noise: float = 3.0
    """Nats. A draw then takes about 8,000 calls."""
    farthest_shift: float = 3.0
    """Standard deviations that the posterior may have moved, for a warm start's calls to serve."""
    worst_misfit: float = 1.5
    """Nats that a linear correction may leave in a warm start's values."""

    # Modes
    most_modes: int = 12
    """Each has a network of its own. More usually means a symmetry that the user can break."""
    worthless_mode: float = 12.0
    """Nats of mass below the best. A Laplace estimate can be wrong by several."""
    search_starts: int = 12
    """Optimisations in each pass: a basin of a fifth of the box is then likely met."""
    fruitless_searches: int = 3
    """In a row, before the search ends. Also the most that outliers may set off in vain."""
    astonishing: float = 10.0
    """Nats above the surrogate, or above every optimum, at which a call suggests another mode."""
    outlying: float = 2.0
    """Standard deviations past a mode's typical set, from which a dense call may be of another."""

    # Warm-up
    round_growth: float = 1 / 3
    """A round's calls over warm-up's so far: few refits, and few calls past the last useful one."""
    refit_gain: float = 0.4
    """The share of rejections that one more round is expected to remove."""
    warm_up_share: float = 0.6
    """Of the budget. After it there are draws, even if the verdict must doubt them."""
    fewest_trials: int = 24
    """Fresh draws that a surrogate is judged on: they give its error to about 15%."""
    walled_trials: int = 96
    """The same for approximate draws at a wall: fewer would often miss 5% that lie behind it."""
    poorest_acceptance: float = 0.15
    """Below it a few weights decide every mean, so the evidence and the checks say little."""
    coordinate_gain: float = 0.1
    """Nats a point that new coordinates must gain, since a network must then learn again."""
    straightening_gain: float = 0.035
    """Nats a pair of parameters. A network copes better with a mild bend than with its removal."""
    strong_bend: float = 1.0
    """Nats. A bend that gains this much is removed, however many parameters there are."""
    term_cost: float = 0.04
    """Nats a term of a straightening. The fewer it has, the further it holds past the calls."""
    tail_gain: float = 0.15
    """Nats a point that a heavy tail along a straightened ridge must gain."""
    aloof: float = 0.7
    """A parameter that keeps this share of its spread when straightened is no part of the ridge."""
    good_fit: float = 0.1
    """Nats. A network that fits its own data worse than this may grow."""
    wall_share: float = 0.02
    """Of the proposals. Fewer than this behind a wall are not worth a classifier."""
    wall_leak: float = 0.08
    """Of the proposals. Those that test a wall from behind keep it in the right place."""
    blocked_error: float = 2.0
    """Nats that a draw with no value counts for in the surrogate's error."""

    # The proposal
    floor_depth: float = 4.0
    """Nats below the best call that a surrogate may promise. A hole would take every walker."""
    bulk: float = 0.97
    """The share of draws below the energy at which the tails begin, and are eased."""
    correlation: float = 0.2
    """Between the ends of a transition. Less would buy little ESS with much walking."""
    most_leapfrog_steps: int = 2_400
    """In one transition: a few milliseconds for each true call."""
    balancing_microseconds: float = 1_000.0
    """The nominal time, for each true call, that balanced subsampling may spend on longer paths."""

    # Tail checks
    end_mass: float = 3e-3
    """The surrogate's mass beyond the places where an end is checked: well past a 95% interval."""
    ridge_depth: float = 4.0
    """Nats by which the mass across a ridge must fall, past the bulk, for it to have ended."""
    end_tolerance: float = 1.5
    """Nats, on top of the usual error, by which the surrogate may be wrong at an end."""
    lost_ridge: float = 3.0
    """Nats: how widely errors scatter at a false end, where the surrogate has left the ridge."""
    flank: float = 0.8
    """Nats: how little they can scatter there, once the surrogate is fitted to a ridge's flank."""
    dearest_slice: int = 45
    """Calls, which nine parameters take. With more, the slices would cost as much as the draws."""
    end_evidence: float = 5.5
    """Log odds against a false end. It is tried in many rounds, and one lucky pass does harm."""
    wild_tip: float = 4.0
    """Nats. A tip that is worse only wastes a call, and need not outweigh the others."""
    same_slice: float = 0.75
    """Ends that have this share of their outer draws in common need only one slice."""
    underrated: float = 2.0
    """Nats, on top of the usual error, from which a chain would seldom come and slowly go."""
    fringe: float = 3.0
    """Nats past the bulk: little mass, but on a curved ridge much of the variance."""
    missing_mass: float = 0.01
    """The share of the posterior that may be underrated."""
    fewest_checks: int = 32
    """Tempered and blind, for a posterior so easy that its first round may be its last."""
    sampling_checks: float = 0.03
    """Of the calls while draws are kept, so that a longer run is also better checked."""
    vast_growth: float = 100.0
    """Of a parameter's spread since the first mode. It may be improper."""
    endless_growth: float = 1e7
    """It is then taken for improper, and the run ends."""
    unconfirmed: float = 3.0
    """Nats. A call so far below the surrogate does not show that the posterior reaches there."""

    # Following ridges
    stubborn_end: int = 7
    """Failures before true calls follow a ridge, which takes as many waves as a dozen rounds."""
    same_ridge: float = 1 / 3
    """Ends that have this share of their outer draws in common are the tip of one ridge."""
    confirming_error: float = 0.5
    """Nats. As far out as a trial's draws had less, the surrogate stands in for calls."""
    missed_crest: float = 2.0
    """Nats below the expected crest, from which a prediction has left the ridge."""
    cramped_end: float = 3.0
    """Nats of mass that a near bound may take from a tail, since the ridge may yet turn away."""
    side_branch: float = 0.9
    """Of the way to the furthest dense call. A ridge that ends sooner is not the main one."""
    turned_ridge: float = 1.25
    """Times as far out in another parameter, from which a ridge only seems to end in this one."""
    ridge_strays: float = 0.05
    """The share of the ridges' points that a surrogate may underrate, once fitted to them."""

    # Sampling
    burn_in_residue: float = 0.1
    """The chance that a chain has not yet left its start when its draws begin to be kept."""
    first_path_calls: int = 480
    """Over all chains. The first round measures the ESS of a call, which plans the next."""

    # Approximate draws
    approximate_error: float = 0.25
    """Nats. At worst that moves an interval's ends by a quarter of a standard deviation."""
    last_trial: int = 28
    """Calls that are kept for the draws that measure the error, and for a few checks."""
    most_process_parameters: int = 12
    """With more, a Gaussian process needs more calls than it can be refitted to."""
    most_process_calls: int = 600
    """Near the posterior. A refit then takes seconds, and a network learns nearly as much."""
    sure_process: float = 0.15
    """Nats of its own standard deviation, which is often half its error, before it is tried."""
    refuting: float = 100.0
    """Nats, times the temperature. A batch's call that is so poor shows the process to be wrong."""
    annealing_patience: int = 30
    """Calls for each parameter, and two more. Newton's method finds most modes with as many."""


SETTINGS = Settings()
