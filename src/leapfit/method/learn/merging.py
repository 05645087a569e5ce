"""Which of the fits were in one mode, as the surrogate comes to show.

Fits end all over a curved sheet or a plateau, and no line between them tells that from separate
modes. So each begins as a mode of its own, and they are joined when their walkers meet.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ...core.settings import Settings
from ...surrogates.protocol import Surrogate
from .proposal import Proposal

_PAIRS = 4  # of nearest walkers, between two modes
_SHARES = np.array([0, 0.25, 0.5, 0.75, 1])[:, None, None]
_DIP = 1.0  # nats. A shallower valley parts nothing


def count_modes(weights: np.ndarray, settings: Settings) -> int:
    """Those that set how long the search is. A lighter one is often a piece of another's tail."""
    return int(np.sum(weights >= settings.missing_mass))


def merged(proposal: Proposal) -> Surrogate:
    """The surrogate, with modes that touch joined, and those that every walker has left dropped."""
    geometry, surrogate = proposal.geometry, proposal.surrogate
    if len(geometry.whitenings) == 1:
        return surrogate
    u = np.vstack([proposal.pool, proposal.hot_pool])
    owners, labels = geometry.owners(u), _groups(proposal)
    kept, whitenings = [], []
    for label in np.unique(labels[owners]):
        own = labels[owners] == label
        kept.append(k := int(np.bincount(owners[own]).argmax()))
        whitening, joined = geometry.whitenings[k], len(np.unique(owners[own])) > 1
        whitenings.append(whitening.moved(geometry.space, u[own], 0) if joined else whitening)
    return surrogate.regrouped(replace(geometry, whitenings=tuple(whitenings)), kept)


def mode_weights(proposal: Proposal, u: np.ndarray) -> np.ndarray:
    """The share of the draws `u` that each separate mode holds, heaviest first."""
    return np.sort(np.bincount(_groups(proposal)[proposal.geometry.owners(u)]) / len(u))[::-1]


def _groups(proposal: Proposal) -> np.ndarray:
    """A label for each of the geometry's modes, the same for those with no valley between them."""
    geometry, u = proposal.geometry, np.vstack([proposal.pool, proposal.hot_pool])
    owners, count = geometry.owners(u), len(geometry.whitenings)
    if not (pairs := list(itertools.combinations(np.unique(owners), 2))):
        return np.arange(count)
    lines = []
    for a, b in pairs:
        one, other, whiten = u[owners == a], u[owners == b], geometry.whitenings[a].whiten
        gaps = cdist(whiten(one), whiten(other))
        i = np.resize(np.argsort(gaps.min(1))[:_PAIRS], _PAIRS)
        lines.append(one[i] + _SHARES * geometry.space.offset(other[gaps[i].argmin(1)], one[i]))
    energies = proposal.surrogate.energy(np.reshape(lines, (-1, u.shape[1])))
    energies = energies.reshape(len(pairs), len(_SHARES), _PAIRS)
    ends = np.minimum(energies[:, [0, -1]].max(1), proposal.relevance.top + proposal.relevance.fade)
    touching = np.zeros((count, count), dtype=bool)
    touching[*np.transpose(pairs)] = (energies.max(1) < ends + _DIP).any(1)
    return sparse.csgraph.connected_components(touching)[1]
