"""From a problem as the user has it to one in the method's coordinates."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.free import LINEAR, LOG, WHOLE, FreeCoordinates
from ..core.space import Space
from .by_name import keys_of, ordered_bounds, ordered_guess
from .cube import CubePrior, CubeTransform, Survey
from .distributions import Distributions, Marginal, flat_marginal, parse_priors, prior_names
from .evidence import NORMALISED, UNIFORM
from .gaussian import Gaussian, find_gaussians
from .prior import Prior, Term
from .problem import MAX_PARAMETERS, Problem, parse_guesses, parse_slow, too_many

_GUESSES = 7
_LEAST_FIELD = 50  # parameters. With fewer, Jacobians are affordable, and so is a search for modes
_MOST_BESIDE = 30


def pose(
    x0: Any,
    *,
    priors: Any = None,
    prior_transform: Any = None,
    bounds: Any = None,
    names: Sequence[str] | None = None,
    periodic: Sequence[int | str] | None = None,
    vectorize: bool = False,
    plain: bool = False,
    **options: Any,
) -> tuple[Problem, Prior | None]:
    """There is no `Prior` if the method can work on the user's vector as it is.

    With `plain`, coordinates keep the user's units, for a surrogate that the user brings. The other
    `options` are those of `Problem.parse`.
    """
    _refuse_prior_as_guess(x0)
    if priors is not None and prior_transform is not None:
        raise InputError(
            "priors and prior_transform both give the prior. Leave out one of the two."
        )
    if (priors is not None or prior_transform is not None) and options.get("prior_is") == UNIFORM:
        raise InputError("The prior is said to be uniform, but priors are given. Leave that out.")
    names = parameter_names(x0, priors, bounds, names, prior_transform is not None)
    shares, options["guessed"] = _shares(_GUESSES, len(names)), x0 is not None
    if priors is None and len(names) > MAX_PARAMETERS:
        raise too_many(len(names), "no normal priors are given")
    if prior_transform is not None:
        if bounds is not None:
            raise InputError("prior_transform sets the bounds itself. Leave bounds out.")
        cube = Space.parse(len(names), [(0, 1)] * len(names), periodic, names)
        transform = CubeTransform(prior_transform, names, vectorize)
        return _from_cube(x0, transform, cube, shares, plain, options)
    bounds = ordered_bounds(bounds, names)
    box = Space.parse(len(names), bounds, names=names, may_fix=True)
    field = () if priors is None else _field(priors, box, options)

    def describe(shares: np.ndarray) -> Distributions:
        if priors is not None:
            return parse_priors(priors, box, shares, field)
        ends = zip(box.low.tolist(), box.high.tolist(), shares.T, strict=True)
        return Distributions([flat_marginal(*each) for each in ends])

    found = describe(shares)
    if priors is not None:
        if all(each.guesses is not None for each in found.marginals):
            _say_normalised(options)
        problem, prior = _from_distributions(x0, found, describe, names, periodic, plain, options)
        free = prior.coordinates.free
        prior.field = tuple(replace(g, columns=np.searchsorted(free, g.columns)) for g in field)
        return replace(problem, field=sum(len(g.columns) for g in field)), prior
    if box.fixed.any():
        return _from_distributions(
            x0, found, describe, names, periodic, plain, options, spread=False
        )
    guesses = _guesses(x0, found.marginals, names)
    return Problem.parse(guesses, bounds=bounds, periodic=periodic, names=names, **options), None


def parameter_names(
    x0: Any, priors: Any, bounds: Any, names: Any, is_cube: bool
) -> tuple[str, ...]:
    """From whichever argument has them, or at least their number."""
    names = [names] if isinstance(names, str) else names
    if priors is not None:
        stated = prior_names(priors)
        if names is not None and list(names) != stated:
            raise InputError(
                f"names is {list(names)}, and priors has {stated}. The keys of priors give the "
                "names and their order, so give each parameter a prior, and leave names out."
            )
        names = stated
    names = keys_of(x0) if names is None else names
    keys = keys_of(bounds) if isinstance(bounds, Mapping) else None
    if x0 is not None and not keys_of(x0):
        dim = parse_guesses(x0).shape[1]
        if names is None and keys and len(keys) == dim and not {*keys} & {*Space.parse(dim).names}:
            names = keys
        if priors is not None and dim != len(names):
            raise InputError(
                f"x0 has {dim} parameters, and priors has {len(names)}. Give a value for each, "
                "fixed ones too; or a dict by name; or leave x0 out."
            )
    elif (names := keys if names is None else names) is not None:
        dim = len(names)
    elif is_cube:
        raise InputError("The size of prior_transform's cube is not known. Give names, or x0.")
    elif bounds is None:
        raise InputError("There is no guess to start from. Give x0, priors, or finite bounds.")
    elif isinstance(bounds, Mapping):
        dim = len(bounds)
    else:
        dim = np.size(bounds.lb) if hasattr(bounds, "lb") else np.array(bounds, object).size // 2
    parse_guesses(np.zeros(dim))  # which refuses too many
    return Space.parse(dim, names=names).names


def _field(priors: Any, box: Space, options: dict[str, Any]) -> tuple[Gaussian, ...]:
    """The Gaussian priors that the method will take together, if there are enough of them."""
    slow = parse_slow(options.get("slow"), box, options.get("has_simulator", False))
    gaussians = find_gaussians(priors, box, np.array(slow or ()))
    size = sum(len(each.columns) for each in gaussians)
    fixed = sum(isinstance(each, numbers.Real) for each in priors.values()) + box.fixed.sum()
    others = box.dim - size - fixed
    obstacles = {
        "there is no simulator": not slow,
        f"{others:,} of them have bounds or another prior than a normal one, or are not slow, and "
        f"at most {_MOST_BESIDE} may": size < _LEAST_FIELD or others > _MOST_BESIDE,
        "noisy=True": options.get("noisy"),
        "multimodal=True": options.get("multimodal"),
    }
    for reason in (reason for reason, holds in obstacles.items() if holds):
        if box.dim > MAX_PARAMETERS:
            raise too_many(box.dim, reason)
        return ()
    return tuple(gaussians)


def _refuse_prior_as_guess(x0: Any) -> None:
    """Other samplers take the prior second. Pairs would pass for two guesses, with no bounds."""
    if callable(x0):
        raise InputError(
            "x0 is a function. If it maps the unit cube, write sample(log_likelihood, "
            "prior_transform=..., names=[...])."
        )
    for name, guess in x0.items() if isinstance(x0, Mapping) else ():
        is_pair = isinstance(guess, tuple) and len(guess) == 2
        if is_pair or any(hasattr(guess, method) for method in ("cdf", "logpdf", "log_pdf")):
            raise InputError(
                f"x0 has a {'pair' if is_pair else 'distribution'} for {name}, as priors would. "
                "Pass the dict as priors=. For several guesses, give each name a list."
            )


def _shares(count: int, dim: int) -> np.ndarray:
    """The middle, then a Latin hypercube. It is the same for any seed, as a store's guesses are."""
    strata = np.tile((np.arange(count - 1) + 0.5) / (count - 1), (dim, 1)).T
    spread = np.random.default_rng(0).permuted(strata, axis=0)
    return np.vstack([np.full(dim, 0.5), spread])


def _say_normalised(options: dict[str, Any]) -> None:
    if options.get("prior_is") is None and not options.get("has_log_prior"):
        options["prior_is"] = NORMALISED


def _guesses(x0: Any, marginals: list[Marginal], names: Sequence[str]) -> np.ndarray:
    if x0 is not None:
        centres = [np.nan if each.guesses is None else each.guesses[0] for each in marginals]
        return parse_guesses(ordered_guess(x0, names, centres))
    for name in (name for name, each in zip(names, marginals, strict=True) if each.guesses is None):
        raise InputError(
            f"There is no guess for {name}, which has neither finite bounds nor a proper prior. "
            "Give it one of those, or give x0."
        )
    return np.column_stack([each.guesses for each in marginals])  # type: ignore[misc]


def _from_distributions(
    x0: Any,
    found: Distributions,
    describe: Callable[[np.ndarray], Distributions],
    names: Sequence[str],
    periodic: Any,
    plain: bool,
    options: dict[str, Any],
    spread: bool = True,
) -> tuple[Problem, Prior]:
    """`describe` gives the same priors with other quantiles. `spread` is false for mere bounds."""
    marginals = found.marginals
    bounds = [(each.low, each.high) for each in marginals]
    wraps = [i for i, each in enumerate(marginals) if each.periodic]
    wraps += [] if periodic is None else np.array(periodic, dtype=object, ndmin=1).tolist()
    guesses = _guesses(x0, marginals, names)
    given = 0 if x0 is None else len(guesses)
    space = Space.parse(len(names), bounds, wraps, names, may_fix=True)
    for row, i in np.argwhere(_outside(space, guesses[:given])) if spread else ():
        raise _unsupported(space, i, guesses[row, i])
    posed = Problem.parse(
        guesses,
        bounds=bounds,
        periodic=wraps,
        names=names,
        may_fix=True,
        can_draw=any(each.guesses is not None for each in marginals),
        **options,
    )
    constant = Term([], lambda rows: np.full(len(rows), found.constant))

    def quantiles(shares: np.ndarray) -> np.ndarray:
        columns = (each.guesses for each in describe(shares).marginals)
        return np.column_stack([np.nan * shares[:, 0] if own is None else own for own in columns])

    prior = Prior(_coordinates(posed, marginals, plain), [*found.terms, constant], quantiles)
    z = prior.coordinates_of(posed.guesses)
    usable = np.isfinite(prior.locate(z).log_prior)
    for row in np.flatnonzero(~usable[: given or (not usable.any())]):
        i = _culprit(prior, found, posed.guesses[row], z[row])
        raise _unsupported(space, i, posed.guesses[row, i])
    return _inward(posed, prior, z[usable]), prior


def _outside(space: Space, x: np.ndarray) -> np.ndarray:
    return (space.wrap(x) < space.low) | (space.wrap(x) > space.high)


def _culprit(prior: Prior, found: Distributions, x: np.ndarray, z: np.ndarray) -> int:
    """A parameter whose value in `x` the prior rules out."""
    free = prior.coordinates.free
    suspects = free[~np.isfinite(z)].tolist()
    for columns, log_density in found.terms:
        if not np.isfinite(log_density(x[None, columns])).all():
            on_edge = (x == prior.coordinates.posed.low) | (x == prior.coordinates.posed.high)
            suspects += sorted(columns, key=lambda i: not on_edge[i])
    return int([*suspects, free[0]][0])


def _unsupported(space: Space, i: int, value: float) -> InputError:
    name = space.names[i]
    if space.fixed[i]:
        return InputError(
            f"The guess {name} = {value:g} is not its fixed value, {space.low[i]:g}. Make them "
            "agree, or leave the guess out."
        )
    return InputError(
        f"The guess {name} = {value:g} is outside the support of its prior. Give a value that the "
        f"prior allows, between {space.low[i]:g} and {space.high[i]:g}, or leave the guess out."
    )


def _coordinates(posed: Problem, marginals: list[Marginal], plain: bool) -> FreeCoordinates:
    space, free = posed.space, np.flatnonzero(~posed.space.fixed)
    low, high, wraps = space.low[free], space.high[free], space.periodic[free]
    scales, sinh, levels = [], {}, {}
    for i, each in enumerate(marginals[k] for k in free):
        scales.append(LINEAR if (plain or wraps[i]) and each.scale != WHOLE else each.scale)
        if each.levels is not None:
            levels[i], low[i], high[i] = each.levels, 0, len(each.levels) - 1
        if scales[i] == WHOLE:
            low[i], high[i] = low[i] - 0.5, high[i] + 0.5
        elif scales[i] == LOG:
            with np.errstate(divide="ignore"):
                low[i], high[i] = np.log([low[i], high[i]])
        elif each.sinh:
            sinh[i] = each.sinh
    inner = Space(low, high, wraps, tuple(space.names[k] for k in free))
    # The first and the last whole number are neighbours, and not one point as a period's ends are.
    is_whole = np.array([each.scale == WHOLE for each in marginals])
    space = replace(space, periodic=space.periodic & ~is_whole & ~space.fixed)
    return FreeCoordinates(space, posed.slow, inner, tuple(scales), sinh, levels)


def _from_cube(
    x0: Any,
    transform: CubeTransform,
    cube: Space,
    shares: np.ndarray,
    plain: bool,
    options: dict[str, Any],
) -> tuple[Problem, Prior]:
    u = shares if x0 is None else parse_guesses(ordered_guess(x0, cube.names, shares[0]))
    for row, i in np.argwhere(_outside(cube, u)):
        raise InputError(
            f"The guess {cube.names[i]} = {u[row, i]:g} is outside the unit cube. With "
            "prior_transform, give x0 as the transform takes it, between 0 and 1; or leave it "
            "out, and give names, one for each dimension."
        )
    u = cube.wrap(u)
    u = np.where((u == 0) | (u == 1), np.abs(u - 1e-3), u)
    transform(u, InputError)
    survey = Survey(transform, cube)
    _say_normalised(options)
    posed = Problem.parse(u, bounds=[(0, 1)] * cube.dim, names=cube.names, **options)
    if posed.slow:
        survey.check_slow(posed.slow)
    prior = CubePrior(survey.coordinates(posed.slow, plain), transform)
    return _inward(posed, prior, prior.coordinates.inward(u)), prior


def _inward(posed: Problem, prior: Prior, guesses: np.ndarray) -> Problem:
    coordinates = prior.coordinates
    if not (free := {i: k for k, i in enumerate(coordinates.free.tolist())}):
        raise InputError(
            "Every parameter is fixed, so there is nothing to sample. Give at least one a prior, "
            "or bounds that differ."
        )
    slow = posed.slow and tuple(free[i] for i in posed.slow if i in free)
    if posed.slow and not slow:
        raise InputError(
            "Every parameter of the simulator is fixed, so its outputs never change. Free one; or "
            "compute them once, and leave simulator out."
        )
    guesses = guesses[np.sort(np.unique(guesses, axis=0, return_index=True)[1])]
    return replace(
        posed, space=coordinates.space, guesses=guesses, slow=slow, coordinates=coordinates
    )
