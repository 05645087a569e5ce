"""Whether a noisy model has changed.

A model that draws from its `rng` repeats a call exactly. For any other, an old and a new value at
one point have the same distribution unless the model changed. Their difference is then symmetric
about zero whatever the noise, which is all that the rank tests here assume. The points must not be
chosen by their values, so they are taken from the proposals and not from the draws.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import spatial, stats

from ...core.errors import FileError
from ...core.records import Answer
from .repeats import Repeater
from .spread import extremes, far_apart, spread_size
from .stored_calls import REMEDY, VALUE, StoredCalls, is_number, parts_of

_FALSE_ALARM = 1e-4  # of each test
_SUSPICIOUS, _MOST_BATCHES = 0.2, 4  # a p-value below this earns more repeats
_LONGEST_STREAK = 6  # of differences with one sign, before unchanged code is checked in full
_NEIGHBOURS, _FRESH_SEEDS, _WALLS, _MOST_OUTPUTS = 32, 4, 8, 16
_LOOKS, _NEAREST = 4, 16
_GROSS = 10  # nats, and times the range of fresh values


def check_noisy(repeater: Repeater, same_code: bool) -> None:
    """Raise if the model's values differ from the stored ones by more than its noise."""
    stored = repeater.stored
    answered = np.union1d(stored.worked, stored.walls)
    recent = answered[len(answered) // 3 :]
    if same_code and _looks_unchanged(repeater, recent[::-1]):
        return
    size, shuffled = 2 * spread_size(stored), np.random.default_rng(0).permutation(recent).tolist()
    ids = list(dict.fromkeys(extremes(recent, stored.calls.points) + shuffled))
    answers = repeater.until_they_work(ids[:size])
    walls = stored.nearest(stored.walls)[: len(stored.walls) // 2 + 1]
    at_walls = repeater.until_they_work(far_apart(walls, stored.whitened[walls], _WALLS))
    if not answers or not (
        differing := [each for each in answers + at_walls if stored.differences(each)]
    ):
        return
    worst = max(differing, key=lambda each: abs(_gain(stored, each)))
    # Where values can recur by chance, as counts do, an exact repeat proves nothing.
    is_seeded = len({each.value for each in answers if not _gain(stored, each)}) > size / 4
    if is_seeded and _gain(stored, worst) and repeater.once([worst.id])[0].value == worst.value:
        raise stored.stale(VALUE, worst)
    _check_with_fresh_seeds(repeater, differing)
    if not any(_gain(stored, each) for each in differing):
        return
    for end in range(2 * size, _MOST_BATCHES * size + 1, size):
        if _FALSE_ALARM <= _chance_of_trend(stored, answers) < _SUSPICIOUS:
            answers += repeater.until_they_work(ids[end - size : end])
    if _chance_of_trend(stored, answers) < _FALSE_ALARM or _walls_are_gone(
        stored, answers, at_walls
    ):
        raise _drifted(stored)
    # A change in a small region shows in few of those calls, but in all that lie near the worst.
    # That may be at its edge, so each look goes where all so far have shown most.
    first, suspect = len(answers), worst.id
    for _ in range(_LOOKS):
        unused = np.setdiff1d(answered, [each.id for each in answers + at_walls])
        answers += repeater.until_they_work(stored.nearest(unused, suspect)[:_NEAREST].tolist())
        if _is_one_sided(np.array([_gain(stored, each) for each in answers[first:]])):
            raise _drifted(stored)
        suspect = _worst_neighbourhood(stored, answers)


def check_random(repeater: Repeater, same_code: bool) -> None:
    """The same for a simulator whose likelihood is learned, and whose calls have only outputs."""
    stored = repeater.stored
    ids = np.random.default_rng(0).permutation(stored.worked).tolist()
    size = _FRESH_SEEDS if same_code else _NEIGHBOURS
    answers = repeater.until_they_work(ids[:size])
    if not (differing := [each for each in answers if stored.differences(each)]):
        return
    again = repeater.once([each.id for each in differing])
    is_seeded = all(
        np.array_equal(part, parts_of(other).get(name, ()), equal_nan=True)
        for one, other in zip(differing, again, strict=True)
        for name, part in parts_of(one).items()
    )
    if is_seeded and len(differing) > 1:  # one might have recurred by chance
        raise stored.stale(stored.differences(differing[0])[0], differing[0])
    if not same_code:
        answers += repeater.until_they_work(ids[size : 2 * size])
        if _chance_of_trend(stored, answers) < _FALSE_ALARM:
            raise _drifted(stored)


def _gain(stored: StoredCalls, answer: Answer) -> float:
    """The new log-density less the old, or 0 if they agree."""
    then = stored.values[answer.id]
    now = answer.value + stored.calls.rows["log_prior"][answer.id]
    both_negligible = max(then, now) < stored.floor  # `agree` is not symmetric there
    return (
        0.0
        if both_negligible or (stored.agree(then, now) and stored.agree(now, then))
        else now - then
    )


def _looks_unchanged(repeater: Repeater, ids: np.ndarray) -> bool:
    """Whether a call repeats exactly, or the differences change their sign."""
    stored, signs = repeater.stored, set()
    for id in ids[stored.values[ids] >= stored.floor][:_LONGEST_STREAK].tolist():
        (answer,) = repeater.until_they_work([id])
        signs.add(np.sign(_gain(stored, answer)))
        if 0 in signs or len(signs) > 1:
            return True
    return False


def _check_with_fresh_seeds(repeater: Repeater, differing: Sequence[Answer]) -> None:
    """For a change that dwarfs the noise, and for one in a part that has none."""
    stored = repeater.stored
    if not (finite := [each for each in differing if np.isfinite(_gain(stored, each))]):
        return
    answer = max(finite, key=lambda each: (len(stored.differences(each)), abs(_gain(stored, each))))
    fresh = repeater.once([answer.id] * _FRESH_SEEDS, range(1, _FRESH_SEEDS + 1))
    fresh = [answer, *(each for each in fresh if not each.failure)]
    if len(fresh) < _FRESH_SEEDS:
        return
    then, values = parts_of(stored.calls.answer(answer.id)), [each.value for each in fresh]
    is_finite = np.isfinite(np.r_[then[VALUE], values]).all()
    if is_finite and abs(then[VALUE] - np.median(values)) > _GROSS * (1 + np.ptp(values)):
        raise stored.stale(VALUE, answer)
    for name in set(stored.differences(answer)) - {VALUE}:
        parts = [parts_of(each).get(name) for each in fresh]
        numbers = [part for part in parts if part is not None and is_number(part)]
        if all(part is None for part in parts) or (name not in then and len(numbers) == len(parts)):
            raise stored.stale(name, answer)
        if len(numbers) == len(parts) and all(part.shape == then[name].shape for part in numbers):
            # A count may be the same in every repeat by chance.
            now = np.real(numbers[0])
            is_steady = (np.array(numbers) == now).all(0) & (now != np.round(now))
            if (is_steady & ~np.isclose(now, then[name], 1e-6, 0)).any():
                raise stored.stale(name, answer)


def _chance_of_trend(stored: StoredCalls, answers: Sequence[Answer]) -> float:
    """The p-value for differences with no mean, which follow no parameter and not the radius.

    With random signs, a weighted sum of ranks over its norm has about a standard normal law.
    """
    columns = [[_gain(stored, each), *_output_changes(stored, each)] for each in answers]
    changes = np.nan_to_num(np.array(columns))
    signed = np.sign(changes) * stats.rankdata(np.abs(changes), axis=0)
    ids = [each.id for each in answers]
    places = np.column_stack(
        [
            stored.calls.points[ids],
            stored.whitened[ids],
            np.linalg.norm(stored.whitened[ids], axis=1),
        ]
    )
    ranks = stats.rankdata(places, axis=0)
    weights = np.column_stack([np.ones(len(ids)), ranks - ranks.mean(0)])
    scores = (weights.T @ signed) / np.sqrt(np.maximum(weights.T**2 @ signed**2, 1e-300))
    chances = 2 * stats.norm.sf(np.abs(scores))
    return min(chances[:, 0].min() * len(chances), chances.min() * chances.size)


def _worst_neighbourhood(stored: StoredCalls, answers: Sequence[Answer]) -> int:
    """The id of the call that, with its nearest few, has changed most in one direction."""
    gains = np.nan_to_num([_gain(stored, each) for each in answers])
    signed = np.sign(gains) * stats.rankdata(np.abs(gains))
    places = stored.whitened[[each.id for each in answers]]
    nearest = np.argsort(spatial.distance.cdist(places, places), axis=1)[:, :8]
    return answers[np.abs(signed[nearest].sum(1)).argmax()].id


def _output_changes(stored: StoredCalls, answer: Answer) -> np.ndarray:
    """In some of the outputs, evenly spaced. Rounding counts as none."""
    if (outputs := stored.calls.outputs) is None:
        return np.empty(0)
    then, now = outputs.read(answer.id), outputs.layout.flatten(answer.outputs)
    some = np.unique(np.linspace(0, len(then) - 1, _MOST_OUTPUTS).astype(int))
    with np.errstate(invalid="ignore"):
        return np.where(np.isclose(now, then, 1e-6, 0), 0, now - then)[some]


def _walls_are_gone(stored: StoredCalls, answers: list[Answer], at_walls: list[Answer]) -> bool:
    """An estimate may be zero by chance, but not all over a region and then never again."""
    if len(at_walls) < _WALLS or any(each.value == -np.inf for each in answers + at_walls):
        return False
    answered = np.union1d(stored.worked, stored.walls)
    neighbours = [stored.nearest(answered, each.id)[1:5] for each in at_walls]
    is_open = all(_gain(stored, each) > 0 for each in at_walls)
    return bool(is_open and np.isin(neighbours, stored.walls).mean() > 0.5)


def _is_one_sided(gains: np.ndarray) -> bool:
    if not len(gains := gains[gains != 0]):
        return False
    ranked = stats.wilcoxon(np.sign(gains) * stats.rankdata(np.abs(gains), "ordinal")).pvalue
    flips = gains[np.isinf(gains)]  # between a density of zero and any other
    flipped = stats.binomtest(int((flips > 0).sum()), len(flips)).pvalue if len(flips) else 1.0
    return bool(min(ranked, flipped) < _FALSE_ALARM)


def _drifted(stored: StoredCalls) -> FileError:
    return FileError(
        f"The model no longer gives the values in {stored.path}: repeated calls differ from the "
        f"stored ones by more than its noise explains. {REMEDY}"
    )
