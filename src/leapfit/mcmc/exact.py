"""The exact step. Every draw that leapfit calls exact is made here.

Let `p` be the true density, and `K` any Markov kernel whose ratio `K(y, x) / K(x, y)` is known.
For a kernel that is reversible for a surrogate `q`, that ratio is `q(x) / q(y)`. For a leapfrog
trajectory with a fresh momentum, it is the ratio of the momentum's densities at the two ends.

1. The current state takes a uniformly random place in a path of `n + 1` points. `K` fills in the
   others, outwards in both directions. No true call is needed yet.
2. The true density is called at the `n` new points, all at once.
3. Point `i` gets the weight `w[i]`, where `w[i + 1] / w[i] = p(y) K(y, x) / (p(x) K(x, y))` for
   `x` and `y` at places `i` and `i + 1`. The weights are laid round a circle. From a uniform spot
   in the current state's arc, the chain turns `n` times by `1 / (n + 1)` of the circle. Each arc
   that it lands in is a draw.

Proof. Let the current state follow `p`. The joint density of the path and of the state's place `i`
is `p(x[i])` times the chances of the moves outwards from `i`. Putting `i + 1` for `i` turns just
one move round, so it changes that density by `w[i + 1] / w[i]`. Hence, given the path, the place
follows the weights, and the spot is uniform on the circle. A turn keeps it uniform. So each draw
has, with the path, the same joint law as the current state: it follows `p`, however wrong `q` is.

With `n = 1` this is the Metropolis-Hastings test, and for a `q`-reversible kernel it is Liu's
surrogate transition. For larger `n` it is a multiple-proposal step (Tjelmeland 2004, Calderhead
2014). A noisy value stays with its point, so the proof covers unbiased estimates of `p` too
(Andrieu and Roberts 2009).

*Balanced subsampling* grows a path 2, 4 or 8 times as long, and splits it into groups of `n + 1`
that match in centre and spread. Only the group that holds the current state is called. The
split is not told which point that is, so within the group its place still follows the weights.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

# From a row for each chain, to the rows that K moves them to, and log K(y, x) - log K(x, y).
Move = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_SWAPS, _OFFERED = 24, 8  # rounds of swapping, and the points that one half offers in each


class Step(NamedTuple):
    """Indices into each chain's points: 0 is the current state, and the new ones follow."""

    draws: np.ndarray  # (chains, n), in the order of the turns
    following: np.ndarray  # (chains,): the next current state


def exact_step(
    x: np.ndarray,
    log_p: np.ndarray,
    move: Move,
    n: int,
    rng: np.random.Generator,
    halvings: int = 0,
) -> Generator[np.ndarray, np.ndarray, Step]:
    """Yields new points of shape (chains, n, d), and is sent `log p` there: NaN counts as -inf."""
    chains = np.arange(len(x))
    path, log_ratios, place = _grow(x, move, (n + 1) << halvings, rng)
    for _ in range(halvings):
        first, second = _balanced_halves(path, rng)
        half = np.sort(np.where((first == place[:, None]).any(1, keepdims=True), first, second))
        path, log_ratios = path[chains[:, None], half], log_ratios[chains[:, None], half]
        place = np.sum(half < place[:, None], axis=1)

    places = np.arange(n + 1)
    is_new = places != place[:, None]
    new_log_p = yield path[is_new].reshape(len(x), n, -1)

    index = np.where(is_new, places + (places < place[:, None]), 0)
    log_weights = np.column_stack([log_p, new_log_p])[chains[:, None], index] + log_ratios
    log_weights[np.isnan(log_weights)] = -np.inf
    draws = index[chains[:, None], _turn(log_weights, place, rng)]
    # Half a turn is the likeliest to have left the old state behind.
    return Step(draws, draws[:, (n - 1) // 2])


def _grow(
    x: np.ndarray, move: Move, length: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The paths; the kernel's log ratios, summed from `x` to each point; and the places of `x`."""
    chains, place = np.arange(len(x)), rng.integers(length, size=len(x))
    path, log_ratios = np.repeat(x[:, None], length, axis=1), np.zeros((len(x), length))
    for done in range(length - 1):
        source = np.where(done < place, place - done, done)  # first leftwards, then rightwards
        target = np.where(done < place, source - 1, source + 1)
        path[chains, target], log_ratio = move(path[chains, source])
        log_ratios[chains, target] = log_ratios[chains, source] + log_ratio
    return path, log_ratios, place


def _turn(log_weights: np.ndarray, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The places that the turns land in."""
    chains, count = np.arange(len(place)), log_weights.shape[1]
    edges = np.cumsum(np.exp(log_weights - log_weights.max(1, keepdims=True)), axis=1)
    edges = np.column_stack([np.zeros(len(place)), edges / edges[:, -1:]])
    start = rng.uniform(edges[chains, place], edges[chains, place + 1])
    spots = (start[:, None] + np.arange(1, count) / count) % 1
    return np.array([np.searchsorted(e, s, "right") - 1 for e, s in zip(edges, spots, strict=True)])


def _balanced_halves(paths: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The places in each half, after swaps that bring the halves' centres and spreads together."""
    # By ranks: to offset one far point in a variance, all the others would have to be too central.
    flat = paths.reshape(-1, paths.shape[-1])
    scores = ndtri((flat.argsort(0).argsort(0) + 0.5) / len(flat)).reshape(paths.shape)
    features = np.concatenate([scores, np.abs(scores) + scores**2 / 4], axis=-1)
    chains, count, _ = features.shape
    rows = np.arange(chains)
    first, second = np.split(rng.permuted(np.tile(np.arange(count), (chains, 1)), axis=1), 2, 1)
    ones, others = features[rows[:, None], first], features[rows[:, None], second]
    for _ in range(_SWAPS):
        # Swapping `one` for `other` leaves a half-gap of `wanted + other`.
        offered = rng.permutation(count // 2)[:_OFFERED]
        gap = (ones.sum(1) - others.sum(1)) / 2
        wanted = gap[:, None] - ones[:, offered]
        left = (wanted**2).sum(-1)[:, :, None] + (others**2).sum(-1)[:, None]
        left = (left + 2 * wanted @ others.swapaxes(1, 2)).reshape(chains, -1)
        better = rows[left.min(1) < (gap**2).sum(1)]
        i, j = np.divmod(left.argmin(1)[better], count // 2)
        one, other = (better, offered[i]), (better, j)
        first[one], second[other] = second[other], first[one]
        ones[one], others[other] = others[other], ones[one]
    return first, second
