"""The first round: from the guesses to the modes, through named stages."""

from __future__ import annotations

import threading
from dataclasses import replace

import numpy as np

from ..core.calls import CLIMB
from ..core.geometry import Mode
from ..core.settings import SETTINGS
from ..core.transform import Transform
from ..surrogates.process.regression import can_regress
from .annealing import Annealed, anneal_from_guess, learn_around
from .modes import ModeFinder, answered
from .newton import first_steps
from .noise import RANDOM_SIMULATOR, is_noisy, measure_noise
from .rounds import Asking, Batch, Context
from .starts import find_starts
from .state import Findings
from .warm_start import reuse_outputs, reuse_values

_SLOW_SECONDS = 0.05  # a call: with a quicker model, there is no wait to compile in
_MISLEADING = "The warm start was too far from this posterior to help, so the run began afresh."
_UNSEARCHED = (
    "The budget ended the search for modes early, so some may be missing. "
    "Raise max_evals, or narrow the bounds."
)
_TOO_MANY = (
    f"There are more than {SETTINGS.most_modes} modes, and only the heaviest were sampled. Break "
    "the model's symmetries (by ordering its components, say), or narrow the bounds."
)


def initialise(
    findings: Findings, context: Context
) -> Asking[tuple[Findings, Transform, list[Mode]]]:
    """No modes are given if the run cannot go on. The findings then say why."""
    problem, calls, earlier = context.problem, context.calls, context.earlier
    findings = Findings(inherited=findings.inherited)
    starts = _stored_starts(findings, context)
    if not len(starts):
        starts = yield from find_starts(context)
    slow = calls.rows["seconds"][starts].mean() > _SLOW_SECONDS
    if slow and not context.approximate:  # it changes no draw
        precompile = context.kind.type.precompile
        threading.Thread(
            target=precompile, args=(problem.space,), name="leapfit-precompile"
        ).start()

    noisy, random = yield from is_noisy(context, starts[0])
    if random:
        return findings._replace(faults=(RANDOM_SIMULATOR,)), Transform.identity(1), []
    if noisy:
        findings = findings._replace(
            noise=(yield from measure_noise(context, calls.points[starts[0]], 10))
        )

    if earlier and earlier.slow and context.comparison:
        starts, notes = yield from reuse_outputs(context, earlier, starts)
        findings = findings._replace(notes=notes)
    elif earlier and not problem.multimodal and not context.comparison:
        if loan := (yield from reuse_values(context, earlier, starts[0], findings.noise)):
            transform, mode, trust = loan
            return findings._replace(trust=trust), transform, [mode]
        findings = findings._replace(notes=(_MISLEADING,))
    elif earlier and earlier.report.draws.size:  # the earlier chains point out the modes
        ends = yield Batch(earlier.calls.points[earlier.report.draws[:, -1]], CLIMB)
        starts = np.r_[starts, ends[np.isfinite(calls.values(ends))]]

    transform = yield from _first_transform(context, starts, findings.noise)
    frugal = context.approximate and context.kind.frugal and not problem.multimodal
    if frugal and can_regress(problem.space, findings.noise):
        finder, annealed = yield from _anneal(context, transform, starts, findings.noise)
        if annealed and finder.worthy[0] is annealed.mode and len(finder.worthy) == 1:
            findings = findings._replace(walkers=annealed.walkers)
    else:
        finder = _finder(context, transform, findings.noise)
        yield from finder.from_guesses(starts)
    if problem.multimodal and not (yield from finder.search()):
        findings = findings._replace(faults=(_UNSEARCHED,))
    if len(modes := finder.worthy) > SETTINGS.most_modes:
        modes, findings = modes[: SETTINGS.most_modes], findings._replace(faults=(_TOO_MANY,))
    if noisy:  # the noise is often far smaller in the posterior than at a guess
        centre = transform.constrain(modes[0].centre)
        findings = findings._replace(noise=(yield from measure_noise(context, centre, 40)))
    return findings, transform, modes


def _finder(context: Context, transform: Transform, noise: float) -> ModeFinder:
    return ModeFinder(context, transform, noise, SETTINGS.optimisation_share * context.calls_left)


def _anneal(
    context: Context, transform: Transform, starts: np.ndarray, noise: float
) -> Asking[tuple[ModeFinder, Annealed | None]]:
    """From the best guess; or if it is lost on the way, from the mode that Newton finds."""
    began = len(context.calls)
    annealed = yield from anneal_from_guess(context, transform, starts[0])
    finder = _finder(context, transform, noise)
    if annealed:
        yield from finder.beside(annealed.mode, starts[1:])
        return finder, annealed
    ids = np.r_[starts[0], began : len(context.calls)]
    yield from finder.from_guesses(np.r_[ids[np.nanargmax(context.values(ids))], starts[1:]])
    if len(modes := finder.worthy) == 1 and not modes[0].endless.any():
        annealed = yield from learn_around(context, transform, modes[0])
        finder.modes = [annealed.mode if annealed else modes[0]]
    return finder, annealed


def _stored_starts(findings: Findings, context: Context) -> np.ndarray:
    """In a store whose state could not be taken up: the best call, and the ends of its chains."""
    calls = context.calls
    ids = np.flatnonzero(calls.rows["called"] & np.isfinite(context.values(slice(None))))
    ids = ids[context.problem.space.contains(calls.points[ids])]
    if len(np.unique(calls.values(ids))) < 3:
        return ids[:0]
    if findings.inherited is None:
        return ids[[calls.values(ids).argmax()]]
    ends = np.unique(findings.inherited[:, -1])
    return ends[np.argsort(-calls.values(ends), kind="stable")]


def _first_transform(context: Context, ids: np.ndarray, noise: float) -> Asking[Transform]:
    """The transform to optimise in.

    A guess may lie much nearer to a bound than the posterior is wide. A bend as short as that gap
    would be a kink, so such parameters have their scale measured first.
    """
    space, calls = context.problem.space, context.calls
    transform, x = Transform.around(space, calls.points[ids]), calls.points[ids[0]]
    bounded = np.isfinite(transform.low) | np.isfinite(transform.high)
    close = np.flatnonzero(bounded & (transform.bend < (transform.high - transform.low) / 200))
    if not len(close) or context.comparison:
        return transform
    search = first_steps(
        x, float(calls.values(ids[0])), np.diag(transform.bend)[:, close], space.period, noise
    )
    lengths = yield from answered(search, context, Transform.identity(space.dim))
    return replace(transform, bend=np.maximum(transform.bend, lengths))
