"""What a surrogate must do. A new kind is a subclass, and needs no change anywhere else."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..core.geometry import Geometry, Mode
from ..core.outputs import Outputs
from ..core.space import Space
from ..core.transform import Transform
from ..mcmc.crank_nicolson import CrankNicolson
from ..mcmc.exact import Move
from ..mcmc.tempering import Tempering


class Relevance(NamedTuple):
    """Energies matter in full up to `top`, and by their logarithm beyond `top + fade`."""

    top: float
    fade: float

    @property
    def reach(self) -> float:
        return self.top + 2 * self.fade

    def squash(self, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squashed energy, and its slope."""
        excess = np.maximum(energy - self.top, 0) / self.fade
        return np.minimum(energy, self.top) + self.fade * np.log1p(excess), 1 / (1 + excess)


class Data(NamedTuple):
    """All that there is to learn from. Points are in the user's units."""

    x: np.ndarray  # (n, d); the next four have an entry for each row
    values: np.ndarray  # of the log-posterior: not finite behind a wall, and where a call failed
    trust: np.ndarray  # below 1 for a value that was not measured on this very model
    recent: np.ndarray  # it was proposed lately, so it shows where the posterior is
    ids: np.ndarray  # into `outputs`
    outputs: Outputs | None
    relevance: Relevance  # in the energies of the surrogate's geometry
    pool: np.ndarray  # draws of the surrogate so far, tempered
    chains: np.ndarray  # (chains, n, d): warm-up's draws, if the surrogate has a move of its own
    noise: float  # the standard deviation of a value
    blocked: float  # the share of the surrogate's latest draws that had no value
    approximate: bool = False  # its own draws will be the answer, with no true call to reject them

    def typical(self, geometry: Geometry) -> np.ndarray:
        """The recent points of high density."""
        return self.x[self.recent & (geometry.energies(self.x, self.values) < self.relevance.reach)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Surrogate(ABC):
    """A cheap stand-in `q` for the posterior. It only steers, so it cannot bias exact draws.

    Its fields must be arrays, numbers, text or records of them: a store keeps it between rounds.
    """

    geometry: Geometry
    walk: Any = None  # the tuned parameters of `transition`
    notes: tuple[str, ...] = ()  # for the user

    improves: ClassVar[bool] = True  # more calls make its proposals better

    @classmethod
    @abstractmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator
    ) -> Surrogate:
        """The first surrogate, when the modes have been found."""

    @abstractmethod
    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        """A better one. It may have another geometry."""

    @abstractmethod
    def energy(self, u: np.ndarray) -> np.ndarray:
        """`-log q` of each row, on the scale of `geometry.energies`. Never NaN."""

    def tuned(
        self, starts: np.ndarray, tempering: Tempering, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """With its `walk` tuned; and several hundred draws of the tempered density."""
        target = self._tempered(tempering)
        walk, pool = CrankNicolson.tuned(target, self.geometry, starts, self.walk, rng)
        return replace(self, walk=walk), pool

    def transition(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator, share: float = 1.0
    ) -> np.ndarray:
        """Move each row *reversibly* for the tempered density, with `share` of the usual effort."""
        return self.walk.transition(self._tempered(tempering), u, rng, share)

    def held_back(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator
    ) -> np.ndarray:
        """Where those of its draws `u` would go, if only its caution did not keep them out."""
        return u[:0]

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        """The rows of `u` where calls would teach most: by default, those far from `called`.

        `importance` is the posterior mass that each row stands for.
        """
        whiten = self.geometry.whitenings[0].whiten
        z, known = whiten(u), whiten(called)
        gaps = np.sum(z**2, 1) + np.min(np.sum(known**2, 1) - 2 * z @ known.T, axis=1)
        chosen = []
        for _ in range(count):
            chosen.append(best := int(np.argmax(np.sqrt(importance) * gaps)))
            gaps = np.minimum(gaps, np.sum((z - z[best]) ** 2, axis=1))
        return np.array(chosen, dtype=int)

    @property
    def microseconds(self) -> float:
        """The nominal time of one walker's transition. A measured one would change the draws."""
        return 50.0 * self.walk.moves

    @property
    def least_round(self) -> int:
        """The fewest calls that are worth a refit."""
        return max(96, 8 * self.geometry.space.dim)

    @property
    def ready(self) -> bool:
        """False while it needs more rounds, whatever the calls say of it."""
        return True

    def own_move(self, rng: np.random.Generator) -> Move | None:
        """A Metropolis proposal, in the user's units, for the chains to take in place of paths."""
        return None

    def outputs(self, x: np.ndarray) -> np.ndarray | None:
        """The flat outputs that it expects of the simulator at each row, if it knows of them."""
        return None

    def energy_in(self, frame: Transform, v: np.ndarray) -> np.ndarray:
        """In the coordinates that `Transform.across` gave."""
        transform = self.geometry.transform
        stretch = 0 if frame.straightening else transform.log_stretch(v)
        return self.energy(transform.converted(v, frame)) + stretch

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """In the user's units."""
        geometry = self.geometry
        with np.errstate(all="ignore"):
            return (
                geometry.zero
                - self.energy(geometry.unconstrain(x))
                - geometry.transform.log_jacobian(x)
            )

    @classmethod  # noqa: B027
    def precompile(cls, space: Space) -> None:
        """Called in a thread, while a slow model is busy with the first calls."""

    def _tempered(self, tempering: Tempering) -> Callable[[np.ndarray], np.ndarray]:
        return lambda u: tempering(self.energy(u))


Begin = Callable[[Geometry, Sequence[Mode], Data, np.random.Generator], Surrogate]
