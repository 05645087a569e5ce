"""Signs of another mode: a dense point beyond a valley, or one far above all that was known."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.calls import SEARCH
from ..core.geometry import Mode, Whitening
from ..core.settings import SETTINGS
from ..core.transform import Transform
from .continuation import lacks_ridges
from .modes import ModeFinder
from .proposal import Proposal
from .rounds import Asking, Batch, Context
from .state import Findings, WarmUp

_STRIDES = (0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.15, 1.5)  # of the distance to the known mode
_OUTDONE = (
    "The first optimisation ended in a minor mode, so the run began again at a far better one. "
    "There may be more: multimodal=True searches the bounds for them."
)


def follow_outliers(
    state: WarmUp, ids: np.ndarray, context: Context
) -> Asking[tuple[Findings, Transform, list[Mode]]]:
    """Optimise from any such point. Gives all modes, if they have changed.

    Only the blind checks `ids` are tested for a valley: the tip of a bent ridge is beyond one too.
    """
    proposal, findings, calls = state.proposal, state.findings, context.calls
    geometry, transform = (
        proposal.geometry,
        replace(proposal.geometry.transform, straightening=None),
    )
    affordable = (
        context.calls_left
        > 2 * proposal.surrogate.least_round + 2 * len(context.problem.costly) ** 2
    )
    if not affordable or len(geometry.whitenings) >= SETTINGS.most_modes:
        return findings, transform, []
    ids, findings = np.r_[findings.outliers, ids].astype(int), findings._replace(outliers=())
    blind, ids = len(ids), np.r_[ids, np.nanargmax(context.values(slice(None)))]
    x = calls.points[ids]
    true = geometry.energies(x, context.values(ids))
    surprise = _surprise(proposal, x, true) * (np.arange(len(ids)) < blind)
    surprise -= 2 * _usual_surprise(state, context)
    lowest = proposal.hot.floor + SETTINGS.floor_depth
    higher = true.min() < lowest - SETTINGS.astonishing - 4 * findings.noise
    outliers = ids[surprise > SETTINGS.astonishing]
    if not higher and (not len(outliers) or _ridge_goes_on(state, context)):
        return findings._replace(outliers=tuple(outliers.tolist())), transform, []

    start = ids[[true.argmin() if higher else surprise.argmax()]]
    finder = ModeFinder(context, transform, findings.noise, context.calls_left / 4)
    known = _known_modes(proposal, transform)
    if not higher and not (yield from _is_beyond_a_valley(state, start, context)):
        return findings, transform, []
    yield from finder.optimise_from(start)
    (mode,) = finder.modes
    # No density has more entropy than the Gaussian of its covariance, which bounds its mass.
    known_mass = np.logaddexp.reduce([each.log_mass for each in known])
    if mode.log_mass > known_mass + SETTINGS.worthless_mode / 2:
        told = context.problem.multimodal or _OUTDONE in findings.notes
        return findings._replace(notes=findings.notes + (_OUTDONE,) * (not told)), transform, [mode]
    centre = transform.constrain(mode.centre[None])
    energy = geometry.energies(centre, mode.value - transform.log_jacobian(centre))
    new = not higher and _surprise(proposal, centre, energy)[0] > SETTINGS.astonishing
    if new and mode.log_mass > known_mass - SETTINGS.worthless_mode / 2:
        return findings, transform, [*known, mode]
    return findings._replace(fruitless=findings.fruitless + 1), transform, []


def probe(state: WarmUp, ids: np.ndarray, context: Context) -> Asking[np.ndarray]:
    """One step uphill from the highest blind check that was underrated. Gives the best call on it.

    Far out, a heavy tail looks just like the foot of another mode, but its slope leads back.
    """
    geometry, calls = state.proposal.geometry, context.calls
    u = geometry.unconstrain(calls.points[ids])
    true = geometry.energies(calls.points[ids], context.values(ids))
    underrated = state.proposal.surrogate.energy(u) - true > SETTINGS.astonishing / 2
    if not underrated.any() or context.calls_left < 8 * (u.shape[1] + len(_STRIDES)):
        return ids[:0]
    start = u[np.where(underrated, true, np.inf).argmin()]
    whitening = geometry.whitenings[geometry.owners(start[None])[0]]
    x = geometry.constrain(start + np.vstack([whitening.root.T, -whitening.root.T]) / 2)
    ahead, behind = np.split(geometry.energies(x, (yield from context.evaluate(x, SEARCH))), 2)
    slope = np.nan_to_num(behind - ahead, posinf=0, neginf=0)
    if not slope.any():
        return ids[:0]
    step = whitening.root @ slope * np.linalg.norm(whitening.whiten(start)) / np.linalg.norm(slope)
    tried = yield Batch(geometry.constrain(start + np.outer(_STRIDES, step)), SEARCH)
    return tried[[geometry.energies(calls.points[tried], context.values(tried)).argmin()]]


def _ridge_goes_on(state: WarmUp, context: Context) -> bool:
    """Past the surrogate's end of it. An outlier may then lie on that, and waits for a refit."""
    if state.trial is None or state.trial.passed:
        return False
    return bool((state.ends.failures >= 2).any()) or lacks_ridges(state, context)


def _is_beyond_a_valley(state: WarmUp, id: np.ndarray, context: Context) -> Asking[bool]:
    """From the two nearest draws, in the coordinates in which the known ridge is straight."""
    proposal, geometry = state.proposal, state.proposal.geometry
    finder = ModeFinder(context, geometry.transform, state.findings.noise, 0)
    ((u,), (height,)), whiten = finder.locate(id), geometry.whitenings[0].whiten
    near = proposal.pool[np.argsort(np.linalg.norm(whiten(proposal.pool) - whiten(u), axis=1))[:2]]
    heights = geometry.zero - proposal.surrogate.energy(near)
    return bool((yield from finder.parted(near, heights, u, height)).all())


def _surprise(proposal: Proposal, x: np.ndarray, true: np.ndarray) -> np.ndarray:
    """How far the surrogate is too low, at points of high density far from every mode."""
    u, whitenings = proposal.geometry.unconstrain(x), proposal.geometry.whitenings
    distance = np.min([np.linalg.norm(each.whiten(u), axis=1) for each in whitenings], axis=0)
    striking = (distance > np.sqrt(x.shape[1]) + SETTINGS.outlying) & (
        true < proposal.relevance.reach
    )
    return np.where(striking, proposal.surrogate.energy(u) - true, 0)


def _usual_surprise(state: WarmUp, context: Context) -> float:
    """A surrogate that underrates its own draws says nothing by underrating a far point."""
    if state.trial is None:
        return 0.0
    ids, proposal = state.trial.ids, state.proposal
    errors = proposal.log_weights(context.calls.points[ids], context.values(ids), proposal.plain)
    errors = errors[np.isfinite(errors)]
    return float(np.ptp(np.quantile(errors, [0.5, 0.9]))) if len(errors) else 0.0


def _known_modes(proposal: Proposal, transform: Transform) -> list[Mode]:
    """The Gaussian of each mode's draws, in the coordinates of `transform`."""
    geometry, space = proposal.geometry, proposal.geometry.space
    x, owners = geometry.constrain(proposal.pool), geometry.owners(proposal.pool)
    heights = proposal.log_density(x, proposal.plain) + transform.log_jacobian(x)
    modes = []
    for k in np.unique(owners):
        u, whitening = transform.unconstrain(x[owners == k]), geometry.whitenings[k]
        whitening = (
            Whitening.fit(space, u)
            if geometry.transform.straightening
            else whitening.moved(space, u)
        )
        height = float(heights[owners == k].mean() + space.dim / 2)
        modes.append(
            Mode(whitening.centre, whitening.root, height, np.zeros(space.dim, dtype=bool))
        )
    return modes
