"""The user's question, checked before any call is spent on it."""

from __future__ import annotations

import dataclasses
import math
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.free import WHOLE, FreeCoordinates
from ..core.records import Limits
from ..core.settings import MEASURING_CALLS
from ..core.space import Space
from .derived import parse_derived
from .evidence import UNKNOWN, parse_prior_is
from .labels import Labels, parse_labels

MAX_PARAMETERS, MAX_FIELD = 1_000, 10_000
FIELD_DIRECTIONS = 8  # along which a field's tails are checked
ENSEMBLE = 200  # draws of a field's prior, which its first emulator learns from
DEFAULT_ESS = 1_000
DEFAULT_CHAINS = 16


@dataclass(frozen=True, eq=False)
class Problem:
    space: Space
    guesses: np.ndarray  # (k, d)
    noisy: bool
    multimodal: bool | None  # None searches wherever there is a prior to draw from
    chains: int
    seed: int
    # These describe the problem and move no draw, so they may change while a store is kept.
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # by name
    derived: tuple[str, ...] = ()  # the names of what the model returns after its log-density
    prior_is: str = UNKNOWN  # or NORMALISED, or UNIFORM
    slow: tuple[int, ...] | None = None  # the parameters that the simulator takes, if there is one
    # If there are any, `space`, `guesses` and `slow` are in them, and not as the user posed them.
    coordinates: FreeCoordinates | None = None
    guessed: bool = True  # the guesses are the user's, and not quantiles of the prior
    field: int = 0  # how many of the slow parameters are taken together, as a Gaussian field

    @property
    def as_posed(self) -> Problem:
        """With the user's own `space` and `slow`, and no guesses if these differ."""
        if (own := self.coordinates) is None:
            return self
        none = np.empty((0, own.posed.dim))
        return replace(self, space=own.posed, guesses=none, slow=own.slow, coordinates=None)

    @property
    def costly(self) -> np.ndarray:
        """The indices of the parameters that a call is given."""
        return np.array(self.slow or range(self.space.dim))

    @property
    def directions(self) -> int:
        """How many need calls of their own: one for each costly parameter, but few for a field."""
        return len(self.costly) - self.field + FIELD_DIRECTIONS * bool(self.field)

    @property
    def resolution(self) -> np.ndarray:
        """The least step that changes each parameter: 1 for a whole number, and else 0."""
        scales = self.coordinates.scales if self.coordinates else [None] * self.space.dim
        return np.array([float(scale == WHOLE) for scale in scales])

    @classmethod
    def parse(
        cls,
        x0: Any,
        *,
        bounds: Any = None,
        periodic: Sequence[int | str] | None = None,
        names: Sequence[str] | None = None,
        labels: Labels = None,
        derived: Sequence[str] | None = None,
        prior_is: str | None = None,
        has_log_prior: bool = False,
        has_simulator: bool = False,
        slow: Sequence[int | str] | None = None,
        noisy: bool = False,
        multimodal: bool | None = None,
        chains: int = DEFAULT_CHAINS,
        seed: int | np.random.Generator | None = None,
        may_fix: bool = False,
        guessed: bool = True,
        can_draw: bool = False,
    ) -> Problem:
        guesses = parse_guesses(x0)
        space = Space.parse(guesses.shape[1], bounds, periodic, names, may_fix)
        guesses = space.wrap(guesses)
        for row, i in np.argwhere((guesses < space.low) | (guesses > space.high)):
            raise InputError(
                f"The guess {space.names[i]} = {guesses[row, i]:g} is outside its bounds, "
                f"({space.low[i]:g}, {space.high[i]:g}). Move the guess, or widen the bounds."
            )
        boxed = np.isfinite(space.low) & np.isfinite(space.high)
        if multimodal and not (can_draw or boxed.any()) and len(np.unique(guesses, axis=0)) == 1:
            raise InputError(
                "multimodal=True has nowhere to search: there are no finite bounds and a single "
                "guess. Give bounds, or several guesses that span the plausible region."
            )
        search = None if multimodal is None else bool(multimodal)
        chains = whole_number("chains", chains, least=2)
        derived = parse_derived(derived, space.names)
        return cls(
            space, guesses, bool(noisy), search, chains, _parse_seed(seed),
            parse_labels(labels, space.names, derived), derived,
            parse_prior_is(prior_is, space, has_log_prior), parse_slow(slow, space, has_simulator),
            guessed=guessed,
        )  # fmt: skip


def parse_limits(
    problem: Problem, ess: float, max_evals: float | None, approximate: bool = False
) -> Limits:
    if not isinstance(ess, numbers.Real) or not ess > 0:
        raise InputError(f"ess is {ess!r}. Give the number of effective draws that you want.")
    if max_evals is None and math.isinf(ess):
        raise InputError("ess=inf never stops by itself. Give max_evals too.")
    count = problem.directions
    if max_evals is not None:
        budget = whole_number("max_evals", max_evals, least=1)
    elif problem.field:
        budget = 10 * ENSEMBLE if approximate else int(30 * max(ess, DEFAULT_ESS))
    elif approximate:  # past this, exact draws would cost little more
        budget = (1_000 + 100 * count + 4 * count**2) * (1 if problem.multimodal is False else 4)
    else:
        budget = int(30 * max(ess, DEFAULT_ESS)) + 4_000 * problem.space.dim
    if problem.field and budget < (least := ENSEMBLE + 2 * MEASURING_CALLS + 6 * count):
        raise InputError(
            f"max_evals is {budget:,}, which is too few to learn a field of {problem.field:,} "
            f"parameters. Give at least {least:,}, and expect to need 1,000 for an approximate "
            "answer, or 4,000 for exact draws."
        )
    # Two linear models, or one quadratic; the draws that measure the error; and two calls an end.
    fitting = 2 * (count + 1) if problem.slow else (count + 1) * (count + 4) // 2
    if approximate and budget < (least := fitting + MEASURING_CALLS + 4 * count):
        raise InputError(
            f"max_evals is {budget:,}, which is too few for an approximate answer in {count} "
            f"{'slow ' * bool(problem.slow)}parameters. Give at least {least:,}, and expect to "
            f"need {3 * least:,}; or fix some of the parameters."
        )
    return Limits(float(ess), budget, bool(approximate))


def too_many(dim: int, reason: str) -> InputError:
    """For more parameters than only a field may have. `reason` says why they are none."""
    return InputError(
        f"There are {dim:,} parameters, and the limit is {MAX_PARAMETERS:,}, since {reason}. It is "
        f"{MAX_FIELD:,} for a simulator= whose parameters have normal priors=, joint or "
        "independent. Pose it so, or fix some parameters, or use a sampler that takes gradients."
    )


def parse_slow(slow: Any, space: Space, has_simulator: bool) -> tuple[int, ...] | None:
    if slow is None:
        return tuple(range(space.dim)) if has_simulator else None
    if not has_simulator:
        raise InputError(
            "slow names the parameters of a simulator, and there is none. Give one, or leave "
            "slow out."
        )
    indices = []
    for entry in np.array(slow, dtype=object, ndmin=1):
        try:
            if isinstance(entry, bool | np.bool_):
                raise TypeError
            named = isinstance(entry, str)
            indices.append(
                space.names.index(entry) if named else range(space.dim)[operator.index(entry)]
            )
        except (TypeError, ValueError, IndexError):
            raise InputError(
                f"slow holds {entry!r}, which is no parameter. List those that the simulator "
                f"takes, by index (0 to {space.dim - 1}) or by name: {', '.join(space.names[:20])}."
            ) from None
    if not indices or len(set(indices)) < len(indices):
        raise InputError(f"slow is {slow!r}. List each parameter that the simulator takes, once.")
    return tuple(indices)


def whole_number(name: str, value: Any, least: int) -> int:
    """`value` as an int. A whole float passes, as people write budgets like 1e4."""
    if not isinstance(value, numbers.Real) or not float(value).is_integer() or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)  # type: ignore[call-overload]


def parse_guesses(x0: Any) -> np.ndarray:
    remedy = "Give one guess of shape (d,), or several of shape (k, d)."
    try:
        guesses = np.array(x0, dtype=float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"x0 is not an array of numbers. {remedy}") from error
    if guesses.ndim > 2 or not guesses.size:
        raise InputError(f"x0 has shape {np.shape(x0)}. {remedy}")
    if guesses.shape[1] > MAX_FIELD:
        raise InputError(
            f"There are {guesses.shape[1]:,} parameters, and the limit is {MAX_PARAMETERS:,}, or "
            f"{MAX_FIELD:,} with a Gaussian prior. Coarsen the mesh; or sample the weights of the "
            "prior's leading modes, and compute the field in the model."
        )
    for _, i in np.argwhere(~np.isfinite(guesses)):
        raise InputError(f"x0 is NaN or infinite at index {i}. Give a finite guess.")
    return guesses


def _parse_seed(seed: int | np.random.Generator | None) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    return whole_number("seed", seed, least=0)
