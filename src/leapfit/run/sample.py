"""`leapfit.sample`: ask, call the black box, tell."""

from __future__ import annotations

import contextlib
import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import LeapfitWarning
from ..evaluate.blackbox import SIMULATOR, BlackBox
from ..evaluate.evaluator import choose_evaluator
from ..method.choice import is_kernel_hmc
from ..problem.labels import Labels
from ..problem.posing import pose
from ..problem.problem import DEFAULT_CHAINS, DEFAULT_ESS
from ..results.result import Result
from ..store.writer import open_store
from .design import parse_design
from .drive import drive, warn_unless_converged
from .learned import is_learned, limits_for
from .parts import compare_with, for_run, is_in_user_units
from .programs import rounding_check, with_whole_numbers
from .recheck.recheck import Given
from .run import Model, Run
from .same_problem import keep_description, stored_problem
from .signals import parse_deadline
from .stored import StoredRun


def sample(
    log_prob: Callable[..., Any],
    x0: ArrayLike | Mapping[str, Any] | None = None,
    *,
    priors: Mapping[Any, Any] | None = None,
    prior_transform: Callable[[np.ndarray], ArrayLike] | None = None,
    simulator: Callable[..., Any] | None = None,
    slow: Sequence[int | str] | None = None,
    approximate: bool = False,
    log_prior: Callable[[np.ndarray], float] | None = None,
    bounds: Any = None,
    periodic: Sequence[int | str] | None = None,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    derived: Sequence[str] | None = None,
    prior_is: str | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    vectorize: bool = False,
    ess: float = DEFAULT_ESS,
    max_evals: int | None = None,
    max_time: float | None = None,
    noisy: bool = False,
    multimodal: bool | None = None,
    surrogate: Any = None,
    warm_start: Result | tuple[Any, Any] | None = None,
    chains: int = DEFAULT_CHAINS,
    workers: int = 1,
    pool: Any = None,
    timeout: float | None = None,
    store: str | os.PathLike[str] | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
) -> Result:
    """Draw from the density `exp(log_prob + log_prior)`, with few calls of `log_prob`.

    Args:
        log_prob: Takes a vector and returns a number, or a tuple of a number and blobs. If it has
            an argument `rng`, each call gets a NumPy generator of its own.
        x0: A guess of shape (d,), or several of shape (k, d); or a dict or a Series, which gives
            the names. It may be left out if there are priors, or finite bounds.
        priors: For each name, in order: a SciPy distribution; a pair, for a uniform prior; or a
            number, which fixes it. A tuple of names takes a joint prior, such as a `Density`.
        prior_transform: From the unit cube to the parameters, as nested samplers take it. `names`
            or `x0` gives its size, and `x0` is then in the cube.
        simulator: The slow part of the model: `simulator(x[slow])` returns an array, or a dict of
            arrays. `log_prob(x, outputs)` is then the cheap part, and runs in this process.
        slow: The names or indices of the simulator's parameters, in its order. By default, all.
        approximate: Give the surrogate's draws, with its error measured, after far fewer calls.
        log_prior: Cheap, and added to `log_prob`. Where it is -inf, no call is spent.
        bounds: A (low, high) pair for each parameter, or a dict of them by name. Ends may be
            infinite or None. Equal ends fix a parameter.
        periodic: The indices or names of the parameters that wrap round at their bounds.
        names: A name for each parameter.
        labels: For pictures, LaTeX and GetDist, such as "$k_e$ [1/h]": a list, or a dict by name.
        derived: A name for each value that `log_prob` returns after the first. If it returns a
            dict there, the keys are the names.
        prior_is: For `leapfit.compare`. "uniform": `log_prob` is the likelihood, and the prior is
            flat within the bounds. "normalised": the density includes a prior that integrates to 1.
        args: Further positional arguments of `log_prob`.
        kwargs: Further keyword arguments of `log_prob`.
        vectorize: The slow function takes points as rows, and answers for each.
        ess: Stop at this many effective draws. `math.inf` spends the whole budget.
        max_evals: Stop at this many calls. The default is 30 * max(ess, 1000) + 4000 * d.
        max_time: Stop within this many seconds. With a store, the same call then resumes the run.
        noisy: `exp(log_prob)` is only an unbiased estimate.
        multimodal: By default, modes are searched for wherever the prior is proper or the bounds
            are finite. False stays near `x0`. True also searches around the guesses at open ends.
        surrogate: None for the learned default; "kernel-lite", "kernel-finite", a `KernelLite`
            or a `KernelFinite` for Kernel HMC; or an `Energy` or fitted `Density` of your own.
        warm_start: An earlier result on a similar posterior; or `(points, answers)`, runs made
            elsewhere. The points are rows of the slow parameters, or a DataFrame by name. The
            answers have a row for each: a simulator's outputs, or else the value of `log_prob`,
            with NaN for a run that failed. They steer the run, and are never draws.
        chains: The number of chains.
        workers: The number of local processes that make calls; or the size of `pool`.
        pool: A `concurrent.futures` executor, a Dask client, or any object with `map`.
        timeout: The seconds after which a call is ended, and recorded as a failure.
        store: A file that keeps every call. The same command resumes the run that it holds, and
            a larger `ess` or `max_evals` extends it.
        seed: The same seed gives the same draws, with any workers or pool.
        progress: Show progress on standard error.

    Returns:
        The draws, with the verdict on them.

    A run that ends unconverged gives a `NotConvergedWarning`. Ctrl-C raises `KeyboardInterrupt`,
    and SIGTERM `SystemExit`. These, and an error in mid-run, carry what there is as `result`.
    """
    deadline = parse_deadline(max_time)
    problem, prior = pose(
        x0, priors=priors, prior_transform=prior_transform, vectorize=vectorize,
        plain=is_in_user_units(surrogate), bounds=bounds, periodic=periodic, names=names,
        noisy=noisy or is_learned(log_prob), multimodal=multimodal, chains=chains, seed=seed,
        labels=labels,
        derived=derived, prior_is=prior_is, has_log_prior=log_prior is not None,
        has_simulator=simulator is not None, slow=slow,
    )  # fmt: skip
    limits, posed = limits_for(log_prob, problem, ess, max_evals, approximate), problem.as_posed
    if simulator is None:
        box, comparison = BlackBox(for_run(log_prob, posed), args, kwargs, vectorize), None
    else:
        box = BlackBox(for_run(simulator, posed), vectorize=vectorize, name=SIMULATOR)
        comparison = compare_with(log_prob, posed, log_prior, args, kwargs)
    box.function = with_whole_numbers(box.function, problem, priors, bounds)
    faults = rounding_check(box.function, problem)
    earlier = parse_design(warm_start, posed, log_prob)
    model = Model(log_prior, comparison, surrogate, earlier, prior, faults)
    evaluator = choose_evaluator(box, workers, pool, timeout, problem.noisy)
    if is_kernel_hmc(surrogate) and workers > problem.chains:
        cause = f"Kernel HMC has one call in flight for each of {chains} chains"
        _warn_idle(workers, cause, "Raise chains, or lower workers")
    with contextlib.ExitStack() as stack:
        if store is None:
            run = Run(problem, limits, model)
        else:
            opened = stack.enter_context(open_store(store))
            given = Given(problem.guesses, box)
            problem = stored_problem(opened, problem, model, seeded=isinstance(seed, numbers.Real))
            run = StoredRun(opened, problem, limits, model, given)
        result = drive(run, evaluator, progress, deadline)
        if store is not None and run.done:
            keep_description(opened, problem, limits)
    if not is_kernel_hmc(surrogate) and run.done and run.widest and workers > run.widest:
        cause = f"this run never had more than {run.widest} calls in flight"
        _warn_idle(workers, cause, "Fewer would be as fast")
    warn_unless_converged(result)
    return result


def _warn_idle(workers: int, cause: str, remedy: str) -> None:
    message = f"Not all {workers} workers can be used: {cause}. {remedy}."
    warnings.warn(message, LeapfitWarning, stacklevel=3)
