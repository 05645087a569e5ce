"""True calls where the chains do not go.

A surrogate that is too narrow makes only good proposals, and all chains share it, so neither the
acceptance nor R-hat shows the fault. Five kinds of check do:

- *Tips* are draws of the surrogate from its far tail, at each end of each parameter. If the truth
  is much higher there, the surrogate lacks mass. If it is much lower, the surrogate has lost the
  ridge, and nobody knows yet where that goes. Either way the end stays open, and the refit follows
  the ridge further. It is closed only when the true density has been seen to die away.
  Tips on the flank of a ridge can have the right height, though its crest is far higher. So where
  they leave doubt, a Newton step on true calls weighs the whole *slice* across the ridge.
- A point *beyond* each tip continues the ridge, in case the surrogate cuts it off sharply.
- *Tempered* draws weigh the mass that the surrogate lacks anywhere, by importance sampling.
- *Blind* steps owe nothing to the learned energy.
- *Held-back* draws go where the surrogate predicts mass, but is too unsure to propose any.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..core.calls import CHECK, RIDGE
from ..core.settings import SETTINGS
from ..core.transform import Transform
from .modes import answered
from .proposal import Proposal
from .ridges import can_follow, slice_cost, weigh_slice
from .rounds import Asking, Context, together

_CANDIDATES = 256  # tempered draws, of which the most doubtful are called
_CREST = 8  # draws, whose mean is within a third of a width of the crest
TIP, BEYOND, TEMPERED, BLIND, HELD_BACK = range(5)


class Checks(NamedTuple):
    x: np.ndarray
    kinds: np.ndarray
    ends: np.ndarray  # that each belongs to, or -1


class Record(NamedTuple):
    """What the checks have shown of each end."""

    positions: np.ndarray  # how far out they were, since it last failed one
    evidence: np.ndarray  # log odds that the surrogate has the true ridge there
    failures: np.ndarray  # in a row: 2 if the true ridge went on, 1 if a good surrogate lost it

    @classmethod
    def blank(cls, count: int) -> Record:
        return cls(np.full(count, -np.inf), np.zeros(count), np.zeros(count, dtype=int))

    def without(self, ends: np.ndarray) -> Record:
        return Record(np.where(ends, -np.inf, self.positions), self.evidence * ~ends, self.failures)

    def proving(self, ends: np.ndarray, positions: np.ndarray) -> Record:
        """`positions` is a column, with a row for every end."""
        proven = np.isin(np.arange(len(self.positions)), ends)
        evidence = np.where(proven, SETTINGS.end_evidence, self.evidence)
        return Record(np.where(proven, positions[:, 0], self.positions), evidence, self.failures)


class Outcome(NamedTuple):
    ends: Record
    missing_mass: tuple[
        float, int
    ]  # summed over the tempered checks; the draws that they stand for
    surprises: np.ndarray  # of the other checks as dense as the bulk: nats underrated, or else 0


class Ends:
    """Both ends of each costly parameter in each mode, as the surrogate has them."""

    def __init__(self, proposal: Proposal, context: Context) -> None:
        geometry, problem = proposal.geometry, context.problem
        self._proposal, self._rng, self._context = proposal, context.rng, context
        columns = problem.costly[~problem.space.periodic[problem.costly]]  # a circle has no ends
        grid = np.meshgrid(range(len(geometry.whitenings)), columns, [1, -1], indexing="ij")
        self._modes, self._columns, self._signs = (axis.ravel() for axis in grid)
        owners = geometry.owners(proposal.hot_pool)
        self._own = owners == self._modes[:, None]
        self._along = np.where(
            self._own, self.positions(geometry.constrain(proposal.hot_pool)), -np.inf
        )

    def __len__(self) -> int:
        return len(self._modes)

    def positions(self, x: np.ndarray) -> np.ndarray:
        """(ends, points): how far out each point is."""
        return (x[:, self._columns] * self._signs).T

    def present(self) -> np.ndarray:
        """Those of modes that have any mass to speak of."""
        return np.flatnonzero(self._outgrown(np.full(len(self), -np.inf)))

    def open(self, record: Record) -> np.ndarray:
        return np.intersect1d(
            np.flatnonzero(record.evidence < SETTINGS.end_evidence), self.present()
        )

    def closed(self, record: Record) -> np.ndarray:
        """First those that the surrogate now puts much further out."""
        closed = self._rng.permutation(np.setdiff1d(self.present(), self.open(record)))
        return closed[np.argsort(~self._outgrown(record.positions)[closed], kind="stable")]

    def reopened(self, record: Record, ids: np.ndarray) -> Record:
        """Without the ends that too many dense ones of these draws go past."""
        geometry, x = self._proposal.geometry, self._context.calls.points[ids]
        x = x[geometry.energies(x, self._context.values(ids)) < self._proposal.relevance.reach]
        own = geometry.owners(geometry.unconstrain(x)) == self._modes[:, None]
        beyond = np.sum((self.positions(x) > record.positions[:, None]) & own, axis=1)
        chance = stats.poisson.sf(beyond - 1, 3 * SETTINGS.end_mass * len(x))
        return record.without(np.isfinite(record.positions) & (chance * len(self) < 0.1))

    def _outgrown(self, positions: np.ndarray) -> np.ndarray:
        beyond = (self._along > positions[:, None]) @ self._proposal.hot_weights
        return beyond > 3 * SETTINGS.end_mass

    def frame(self, end: int) -> Transform:
        """The coordinates of its slices."""
        return self._proposal.geometry.transform.across(self._columns[end])

    def followed(self, end: int) -> bool:
        """Whether the surrogate's own ridge was seen to die away, past nearly all of its mass."""
        top = self.frame(end).constrain(self._proposal.ridge_ends[end, :1])
        further = ~(self._along[end] <= self.positions(top)[end]) & self._own[end]
        return bool(further @ self._proposal.hot_weights <= SETTINGS.end_mass)

    def can_weigh(self, end: int, usual: np.ndarray, noise: float) -> bool:
        """Whether differences of true calls can give the mass in its slice, and cheaply."""
        cheap = slice_cost(self._context.problem.space.dim) <= SETTINGS.dearest_slice
        smooth = np.isfinite(usual).all() and can_follow_truly(self._context, noise)
        return bool(cheap and smooth and self.followed(end))

    def is_cut_off(self, end: int, true: np.ndarray, noise: float) -> bool:
        """Whether the surrogate just stops, at tips whose `true` energies are still ordinary."""
        if self.followed(end) or not can_follow_truly(self._context, noise):
            return False
        usual = np.median(self._proposal.surrogate.energy(self._proposal.pool[:64]))
        lowest = self._proposal.hot.floor + SETTINGS.floor_depth
        thread = self._proposal.geometry.transform.straightening is not None
        ordinary = np.quantile(true, 0.25, method="lower") < usual + SETTINGS.fringe
        return bool(ordinary or (thread and true.min() < lowest + SETTINGS.fringe))

    def points(self, end: int, count: int) -> np.ndarray:
        """One point beyond the end, then `count - 1` tips."""
        rng, pool = self._rng, self._proposal.hot_pool
        order = np.argsort(-self._along[end])[: self._own[end].sum()]
        weights = self._proposal.hot_weights[order]
        far = max(int(np.sum(np.cumsum(weights) <= SETTINGS.end_mass)), count)
        chosen = np.argsort(-np.log(weights[:far]) - rng.gumbel(size=len(weights[:far])))
        fresh = np.sort(np.unique(pool[order[chosen]], axis=0, return_index=True)[1])
        tips = pool[np.resize(order[chosen[fresh]], count - 1)]
        if self.followed(end):
            top, axes = self._proposal.ridge_ends[end, 0], self._proposal.ridge_ends[end, 1:]
            slice_ = np.vstack([top, top + rng.normal(size=(count - 1, len(axes))) @ axes])
            return self._proposal.geometry.transform.converted(slice_, self.frame(end))
        # The ridge could not be followed, so the outermost draws stand for its end.
        band = max(len(order) // 8, 1)
        gaps = self._proposal.geometry.space.offset(pool[np.resize(order, 2 * band)], tips[0])
        outward = gaps[:band].mean(0) - gaps[band:].mean(0)
        beyond, geometry = tips[0] + rng.uniform(0.3, 0.9) * outward, self._proposal.geometry
        if geometry.transform.straightening:  # draws miss a thread's crest, but their mean does not
            outer = pool[order[: max(far, 2 * _CREST)]]
            z = geometry.whitenings[0].whiten(outer) - geometry.whitenings[0].whiten(tips[0])
            tips[0] = outer[np.argsort(np.sum(z**2, axis=1))[:_CREST]].mean(0)
        return np.vstack([beyond, tips])

    def tips(self, ends: Iterable[int], overlap: float) -> dict[int, int]:
        """For each end, the first that shares so much of its outer draws: the same ridge's tip."""
        far = self._along >= np.quantile(self._along, 0.95, axis=1, method="higher")[:, None]
        tips: dict[int, int] = {}
        for end in ends:
            alike = (tip for tip in tips.values() if far[tip, far[end]].mean() >= overlap)
            tips[end] = next(alike, end)
        return tips

    def along_thread(self, ends: np.ndarray) -> np.ndarray:
        """Those to follow for `ends`. A slice that holds part of the thread is far from normal."""
        own = np.flatnonzero(self._columns == self._proposal.geometry.transform.thread)
        tips = self.tips([*own, *ends], SETTINGS.same_ridge)
        aloof = [end for end in ends if self.frame(end).straightening]
        wanted = np.intersect1d(own, [tips[end] for end in ends])
        return np.r_[wanted, aloof].astype(int)

    def distinct(self, ends: np.ndarray) -> list[tuple[int, int, int, int]]:
        """Each with its mode, parameter and sign, less those that are near the same tip."""
        kept = dict.fromkeys(self.tips(ends, SETTINGS.same_ridge).values())
        return [(end, self._modes[end], self._columns[end], self._signs[end]) for end in kept]

    def neglected(self, draws: np.ndarray, ess: float) -> int | None:
        """A parameter of which the rows `draws`, worth `ess`, have far too few in some tail."""
        pool = self._proposal.geometry.constrain(self._proposal.hot_pool)
        calls = self._context.calls
        # The surrogate leaks past walls, where no call has had a value.
        seen = self.positions(calls.points[np.isfinite(calls.values())]).max(1, keepdims=True)
        weights = self._proposal.hot_weights * (self.positions(pool) <= seen).all(0)
        if not weights.any():
            return None
        for column, expected, found in zip(
            self._columns, self.positions(pool), self.positions(draws), strict=True
        ):
            edge = np.quantile(expected, SETTINGS.bulk, weights=weights, method="inverted_cdf")
            share, wanted = np.mean(found > edge), weights[expected > edge].sum()
            if share < wanted / 3 and stats.poisson.cdf(share * ess, wanted * ess) < 0.01:
                return int(column)
        return None


def plan(
    proposal: Proposal, ends: Ends, chosen: np.ndarray, each: int, others: int, context: Context
) -> Checks:
    """`each` calls at each of the ends `chosen`, and `others` that are tempered or blind."""
    rng, geometry = context.rng, proposal.geometry
    blind = others // (4 if context.approximate else 2)
    rows = rng.permutation(len(proposal.hot_pool))[: max(_CANDIDATES, 2 * others)]
    tempered = min(others - blind, len(rows))
    blind = others - tempered
    called = np.flatnonzero(context.calls.rows["called"])[-2_000:]
    called = context.calls.points[called][geometry.transform.interior(context.calls.points[called])]
    importance = proposal.hot_weights[rows]
    unsure = proposal.surrogate.most_unsure(
        proposal.hot_pool[rows], importance, geometry.unconstrain(called), tempered
    )
    u = np.vstack(
        [
            *(ends.points(end, each) for end in chosen),
            proposal.hot_pool[rows[unsure]],
            *(_blind_step(proposal, rng) for _ in range(blind)),
        ]
    )
    kinds = np.r_[
        np.tile([BEYOND] + [TIP] * (each - 1), len(chosen)), [TEMPERED] * tempered, [BLIND] * blind
    ]
    return Checks(
        geometry.constrain(u), kinds, np.r_[np.repeat(chosen, each), [-1] * others].astype(int)
    )


def with_held_back(checks: Checks, proposal: Proposal, most: int, context: Context) -> Checks:
    """And up to `most` more, if the surrogate's caution hides more mass than may be missing."""
    surrogate, pool = proposal.surrogate, proposal.pool[:_CANDIDATES]
    u = surrogate.held_back(pool, proposal.plain, context.rng)
    if (count := min(int(len(u) / len(pool) / SETTINGS.missing_mass), len(u), most)) <= 0:
        return checks
    x = proposal.geometry.constrain(u[surrogate.most_unsure(u, np.ones(len(u)), pool, count)])
    kinds, ends = np.full((2, len(x)), [[HELD_BACK], [-1]])
    return Checks(np.vstack([checks.x, x]), np.r_[checks.kinds, kinds], np.r_[checks.ends, ends])


def judge(
    proposal: Proposal,
    ends: Ends,
    record: Record,
    checks: Checks,
    values: np.ndarray,
    usual: np.ndarray,
    noise: float,
) -> Outcome:
    """`usual` holds log p - log q at draws of the surrogate."""
    (middle, scatter), relevance = _level(usual, noise), proposal.relevance
    true = proposal.geometry.energies(checks.x, values) + middle
    predicted = proposal.surrogate.energy(proposal.geometry.unconstrain(checks.x))
    errors = proposal.plain(predicted) - true
    surprises = proposal.cool(predicted) - true - 2.5 * scatter
    underrated = surprises > SETTINGS.underrated

    (checked, evidence, failures), positions = map(np.copy, record), ends.positions(checks.x)
    interior = proposal.geometry.transform.interior(checks.x)
    walls = np.isinf(true) & interior
    tolerance = SETTINGS.end_tolerance + scatter
    for end in np.unique(checks.ends[checks.ends >= 0]):
        tips, beyond = ((checks.ends == end) & (checks.kinds == kind) for kind in (TIP, BEYOND))
        seen = tips | (beyond & (predicted < relevance.reach))
        # At a wall the ridge has ended. One that runs on until it rounds to a bound is false.
        misses = np.where(walls, -0.5, np.where(interior, errors, -SETTINGS.wild_tip)).clip(
            -SETTINGS.wild_tip, 50
        )
        if not ends.followed(end):  # its outermost draws gather in its holes, so a few may be bad
            worst = np.flatnonzero(seen)[np.argsort(misses[seen])[: (seen.sum() - 1) // 3]]
            seen[worst[misses[worst] < -tolerance]] = False
        misses = misses[seen]
        # The densest points of a slice hold its mass, and speak for it.
        expected = np.minimum(proposal.plain(predicted[seen]), 1e6)
        weights = np.exp(-(depth := expected - np.maximum(misses, 0)) / 2 + depth.min() / 2)
        error = math.sqrt(np.average(np.minimum(misses, SETTINGS.wild_tip) ** 2, weights=weights))
        excess = np.logaddexp.reduce(misses - expected) - np.logaddexp.reduce(-expected)
        cut = (beyond & underrated & (true < relevance.top + SETTINGS.fringe)).any()
        # That a surrogate is right up to its edge does not show that the ridge ends there.
        if evidence[end] < SETTINGS.end_evidence and not walls[tips | beyond].any():
            cut |= ends.is_cut_off(end, true[tips], noise)
        goes_on = cut or excess > tolerance
        if goes_on:
            checked[end], evidence[end], failures[end] = -np.inf, 0, failures[end] + 2
        elif error < tolerance:
            failures[end] = 0
            checked[end] = max(checked[end], positions[end, seen].max())
            count = weights.sum() ** 2 / (weights @ weights)
            # Without a slice to fall back on, a rough surrogate must be able to pass.
            weighable = ends.can_weigh(end, usual, noise)
            false = SETTINGS.flank if weighable else SETTINGS.lost_ridge + scatter
            evidence[end] += count * max(math.log(false / (error + 0.005)), 0)
        elif evidence[end] < SETTINGS.end_evidence:  # a false ridge does not undo a proven end
            evidence[end], failures[end] = 0, (failures[end] + 1) * (scatter < 0.5)

    pool = proposal.surrogate.energy(proposal.hot_pool)
    known = np.logaddexp.reduce(proposal.hot(pool) - proposal.plain(pool)) - math.log(len(pool))
    tempered = checks.kinds == TEMPERED
    missing = np.exp(proposal.hot(predicted) - true - known)[tempered & underrated].sum()
    # They were picked as suspects, so they stand for more draws than their number, if not for all.
    worth = round(math.sqrt(tempered.sum() * max(_CANDIDATES, tempered.sum())))
    # Those that were held back are picked for their doubt, which is greatest on the fringe.
    dense = relevance.top + SETTINGS.fringe * (checks.kinds == HELD_BACK)
    return Outcome(
        Record(checked, evidence, failures),
        (float(missing), worth),
        np.where((true < dense) & ~tempered, surprises, 0),
    )


def settle(
    proposal: Proposal,
    ends: Ends,
    record: Record,
    each: int,
    usual: np.ndarray,
    noise: float,
    context: Context,
) -> Asking[Record]:
    """One batch for the open ends, if the budget allows: a slice, or else `each` more tips."""
    # Where tips have failed, the surrogate may have only a strip of a slice, and must learn more.
    opened = np.intersect1d(ends.open(record), np.flatnonzero(record.failures == 0))
    weighable = [end for end in opened if ends.can_weigh(end, usual, noise)]
    tipped, twins = (
        np.setdiff1d(opened, weighable).astype(int),
        ends.tips(weighable, SETTINGS.same_slice),
    )
    sliced = sorted(set(twins.values()))
    cost = each * len(tipped) + slice_cost(context.problem.space.dim) * len(sliced)
    if not 0 < cost <= context.calls_left:
        return record
    checks = plan(proposal, ends, tipped, each, 0, context) if len(tipped) else None
    tasks: list[Asking] = [_excess(proposal, end, ends.frame(end), context) for end in sliced]
    found = yield from together(tasks + ([context.evaluate(checks.x, CHECK)] if checks else []))
    if checks:
        record = judge(proposal, ends, record, checks, found.pop(), usual, noise).ends

    (positions, evidence, failures), (middle, scatter) = map(np.copy, record), _level(usual, noise)
    for end, twin in twins.items():
        if (excess := found[sliced.index(twin)]) - middle < SETTINGS.end_tolerance + scatter:
            top = proposal.geometry.constrain(ends.points(end, 1))
            positions[end] = max(positions[end], ends.positions(top)[end, 0])
            evidence[end] = SETTINGS.end_evidence
        elif np.isfinite(excess):
            positions[end], evidence[end], failures[end] = -np.inf, 0, 2
    return Record(positions, evidence, failures)


def _excess(proposal: Proposal, end: int, frame: Transform, context: Context) -> Asking[float]:
    """The log of the true mass in an end's slice, over the surrogate's. NaN if it cannot say."""
    slice_ = proposal.ridge_ends[end]
    true = yield from answered(weigh_slice(slice_), context, frame, RIDGE)
    return true - proposal.geometry.zero + proposal.surrogate.energy_in(frame, slice_[:1])[0]


def _level(usual: np.ndarray, noise: float) -> tuple[float, float]:
    """The middle of log p - log q, and its scatter."""
    usual = usual[np.isfinite(usual)]
    middle, upper = np.quantile(usual, [0.5, 0.84]) if len(usual) else (0.0, 0.0)
    return middle, float(np.clip(upper - middle, noise, max(1, noise)))


def can_follow_truly(context: Context, noise: float) -> bool:
    """An emulator extrapolates well enough without, and noise would swamp the differences."""
    return context.comparison is None and noise < 0.1 and can_follow(context.problem.space.dim)


def lacks_mass(missing_mass: tuple[float, int]) -> bool:
    return missing_mass[0] > SETTINGS.missing_mass * missing_mass[1]


def _blind_step(proposal: Proposal, rng: np.random.Generator) -> np.ndarray:
    """A step of a random walk, a step outwards, or a draw from a mode's widened Gaussian."""
    space, whitenings = proposal.geometry.space, proposal.geometry.whitenings
    u, whitening = rng.choice(proposal.hot_pool), whitenings[rng.integers(len(whitenings))]
    step, kind = whitening.draw(1, rng)[0] - whitening.centre, rng.random()
    if kind < 0.15:
        return u + 10 ** rng.uniform(-1.5, 0.3) * step
    if kind < 0.4 and len(whitenings) == 1:
        # Learned coordinates can bend a flat sheet, so most of these are in the user's own.
        transform = proposal.geometry.transform
        pair, reach = rng.choice(proposal.pool, 2), rng.uniform(0.2, 1.2)
        start, end = transform.constrain(pair)
        if kind < 0.3 and transform.interior(x := end + reach * space.offset(end, start)):
            return transform.unconstrain(x)
        start, end = transform.bent(pair)
        return transform.straight(end + reach * space.offset(end, start))
    return whitening.centre + (1 + rng.exponential(3 / math.sqrt(space.dim))) * step
