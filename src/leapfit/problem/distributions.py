"""The `priors` argument: distributions, pairs and fixed numbers by name."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..core.errors import InputError
from ..core.free import LINEAR, LOG, SINH, WHOLE
from ..core.space import Space
from .agreement import check_distribution, check_joint, joint_draws_needed
from .circular import on_its_turn
from .gaussian import Gaussian, describe_names
from .prior import Term, log_density_of
from .vague import usable_part

_LANDMARKS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
_FORMS = (
    "Give a SciPy distribution, such as stats.norm(0, 1); a pair, for a uniform prior; or a "
    "number, to fix it."
)


@dataclass(eq=False)
class Marginal:
    """What the priors say of one parameter."""

    low: float
    high: float
    guesses: np.ndarray | None  # its quantiles, or its `usable_part`'s. None if it is improper
    scale: str = LINEAR
    sinh: tuple[float, float] | None = None
    levels: np.ndarray | None = None
    periodic: bool = False


@dataclass(eq=False)
class Distributions:
    marginals: list[Marginal] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    constant: float = 0.0  # of the log-density


def prior_names(priors: Any) -> list[str]:
    if not isinstance(priors, Mapping) or not priors:
        raise InputError(
            f"priors is {priors!r:.60}. Give a dict from each parameter's name to its prior, such "
            "as {'mass': stats.lognorm(1), 'shift': (0, 5)}."
        )
    names = [name for key in priors for name in (key if isinstance(key, tuple) and key else [key])]
    for name in (name for name in names if not isinstance(name, str)):
        raise InputError(f"priors has the key {name!r}. Give a name, or a tuple of names.")
    return names


def parse_priors(
    priors: Mapping[Any, Any], box: Space, shares: np.ndarray, gaussians: Sequence[Gaussian] = ()
) -> Distributions:
    """`box` holds the user's bounds, and `shares` the quantiles to guess at, a column for each.

    The `gaussians` are those of the priors that have been read already.
    """
    found = Distributions(terms=[Term(g.columns.tolist(), g.log_density) for g in gaussians])
    known = {
        i: Marginal(-math.inf, math.inf, guesses)
        for g in gaussians
        for i, guesses in zip(g.columns, g.colour(ndtri(shares[:, g.columns])).T, strict=True)
    }
    alike: dict[Any, Term] = {}
    checked: set[Any] = set()
    for key, prior in priors.items():
        i, names = len(found.marginals), key if isinstance(key, tuple) else (key,)
        low, high = float(box.low[i]), float(box.high[i])
        if i in known:
            found.marginals += [known[i + k] for k in range(len(names))]
        elif len(names) > 1 or _is_joint(prior):
            _add_joint(found, names, prior, box, len(shares))
        elif not any(hasattr(prior, method) for method in ("ppf", "icdf")):
            found.marginals.append(flat := _flat(names[0], prior, low, high, shares[:, i]))
            if 0 < flat.high - flat.low < math.inf:
                found.constant -= math.log(flat.high - flat.low)
        else:
            marginal, mass, log_density = _univariate(
                names[0], prior, low, high, shares[:, i], checked
            )
            found.marginals.append(marginal)
            if marginal.low < marginal.high:
                found.constant -= math.log(mass)
                alike.setdefault(_identity(prior), Term([], log_density)).columns.append(i)
    # SciPy takes as long over one number as over hundreds.
    found.terms += [Term(columns, _summed(function)) for columns, function in alike.values()]
    return found


def flat_marginal(low: float, high: float, shares: np.ndarray) -> Marginal:
    return Marginal(low, high, low + (high - low) * shares if high - low < math.inf else None)


def _flat(name: str, prior: Any, low: float, high: float, shares: np.ndarray) -> Marginal:
    ends = prior.tolist() if hasattr(prior, "tolist") else prior
    ends = [ends, ends] if isinstance(ends, numbers.Real) else ends
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not is_pair or not all(end is None or isinstance(end, numbers.Real) for end in ends):
        raise InputError(f"The prior of {name} is {prior!r:.60}. {_FORMS}")
    if ends[0] == ends[1] and ends[0] is not None and not math.isfinite(ends[0]):
        raise InputError(f"{name} is fixed at {ends[0]}. Give a finite number.")
    own = Space.parse(1, [ends], names=[name], may_fix=True)
    if (start := max(own.low[0], low)) > (end := min(own.high[0], high)):
        raise _no_mass(name, low, high)
    return flat_marginal(float(start), float(end), shares)


def _univariate(
    name: str, prior: Any, low: float, high: float, shares: np.ndarray, checked: set[Any]
) -> tuple[Marginal, float, Callable[[np.ndarray], np.ndarray]]:
    """With the mass that the bounds leave it, and its log-density. It joins those `checked`."""
    family = getattr(prior, "dist", prior)
    listed = getattr(family, "xk", None)  # of stats.rv_discrete(values=...)
    _check_frozen(name, prior, listed)
    first, last = _support(name, prior)
    identity, is_periodic = _identity(prior), False
    is_whole = any("discrete" in kind.__name__.lower() for kind in type(family).__mro__)
    if low < high and (turn := on_its_turn(name, prior, low, high)):
        prior, is_periodic = turn
        first, last = prior.support()
    quantile = getattr(prior, "ppf", None) or prior.icdf
    start, end, levels = max(first, low), min(last, high), None
    if listed is not None:
        levels = (listed + (first - listed[0]))[family.pk > 0].astype(float)
        levels = levels[(levels >= start) & (levels <= end)]
        start, end = (levels[0], levels[-1]) if len(levels) else (1, 0)
    elif is_whole:
        if quantile(0.5) % 1:
            raise InputError(f"The prior of {name} is discrete, but not whole. Give a whole loc.")
        start, end = np.ceil(start), np.floor(end)
    if start > end:
        raise _no_mass(name, low, high)
    if start == end:
        return flat_marginal(start, end, shares), 1.0, np.zeros_like
    if identity not in checked and listed is None:
        check_distribution(name, prior, first, last, is_whole)
        checked.add(identity)
    below = float(prior.cdf(start) - (prior.pmf(start) if is_whole else 0)) if start > first else 0
    mass = (float(prior.cdf(end)) if end < last else 1) - below
    if not mass > 1e-9:  # or else the difference has lost its digits
        raise _no_mass(name, low, high)
    marginal = Marginal(start, end, _quantiles(quantile, below + mass * shares, start, end))
    marginal.periodic = is_periodic
    if is_whole:
        marginal.scale, marginal.levels = WHOLE, levels
        return marginal, mass, prior.logpmf
    landmarks = _quantiles(quantile, below + mass * _LANDMARKS, start, end)
    if part := usable_part(prior, start, end, landmarks):
        lower, upper = prior.cdf(np.array(part))
        marginal.guesses = _quantiles(quantile, lower + (upper - lower) * shares, *part)
        landmarks = _quantiles(quantile, lower + (upper - lower) * _LANDMARKS, *part)
    # The user's units keep the likelihood's ridges straight, so only a wild prior overrules them.
    q01, q25, q50, q75, q99 = landmarks
    if start >= 0 and q99 > 1e3 * q01 and q99 > 5 * q50:
        marginal.scale = LOG
    elif (start, end) == (-math.inf, math.inf) and q99 - q01 > 12 * (q75 - q25):
        marginal.scale, marginal.sinh = SINH, (float(q50), float(q75 - q25))
    return marginal, mass, log_density_of(prior)


@np.errstate(all="ignore")
def _quantiles(quantile: Any, shares: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip(quantile(shares), low, high)


def _check_frozen(name: str, prior: Any, listed: Any) -> None:
    is_family = hasattr(prior, "freeze") and listed is None and not hasattr(prior, "_histogram")
    if is_family or isinstance(prior, type):
        family = getattr(prior, "__name__", None) or prior.name
        raise InputError(
            f"The prior of {name} is the family {family}, which is not frozen. Call it with its "
            f"arguments, as in stats.{family}(...)."
        )
    for method in ("support", "cdf"):
        if not hasattr(prior, method):
            raise InputError(f"The prior of {name} has no method {method}. {_FORMS}")


def _support(name: str, prior: Any) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        ends = np.array(prior.support(), dtype=float)
    if ends.size != 2:
        raise InputError(
            f"The prior of {name} has arrays as its arguments. Give each parameter its own name "
            "and its own prior."
        )
    first, last = ends.ravel().tolist()
    if not first <= last:
        raise InputError(
            f"The prior of {name} has arguments that SciPy does not allow. Check their order, and "
            "that its scale is positive."
        )
    return first, last


def _identity(prior: Any) -> Any:
    """Equal for two of SciPy's own distributions that are the same."""
    family = getattr(prior, "dist", None)
    if not type(family).__name__.endswith("_gen") or not type(family).__module__.startswith(
        "scipy"
    ):
        return id(prior)
    return (
        type(family),
        tuple(tuple(np.ravel(each).tolist()) for each in prior.args),
        *((key, *np.ravel(each).tolist()) for key, each in prior.kwds.items()),
    )


def _summed(log_density: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rows: log_density(rows).sum(1)


def _no_mass(name: str, low: float, high: float) -> InputError:
    return InputError(
        f"The prior of {name} has next to no mass within its bounds, ({low:g}, {high:g}). Widen "
        "them, or leave them out."
    )


def _is_joint(prior: Any) -> bool:
    is_multivariate = hasattr(prior, "logpdf") and not hasattr(prior, "cdf")
    return hasattr(prior, "log_pdf") or is_multivariate or hasattr(prior, "dim")


def _add_joint(
    found: Distributions, names: tuple[str, ...], prior: Any, box: Space, count: int
) -> None:
    label, order = describe_names(names), list(range(len(names)))
    draw, log_density = _joint_methods(label, prior)
    draws = draw(count)
    if draws.shape[1] != len(names):
        raise InputError(
            f"The prior of {label} is over {draws.shape[1]} parameters, and its key names "
            f"{len(names)}. Name each of them, in a tuple."
        )
    own = getattr(prior, "_space", None) or Space.parse(len(names))  # a Density knows its bounds
    if set(own.names) == set(names):
        order = [own.names.index(name) for name in names]
    elif moved := [n for i, n in enumerate(names) if n in own.names and own.names[i] != n]:
        raise InputError(
            f"The prior of {label} has the columns {', '.join(own.names)}, with {moved[0]} in "
            "another place. Give the key its names, or its order."
        )
    check_joint(label, draw(joint_draws_needed(len(names))), log_density, own.low, own.high)
    first = len(found.marginals)
    for i, (name, k) in enumerate(zip(names, order, strict=True), first):
        if box.low[i] > own.low[k] or box.high[i] < own.high[k]:
            raise InputError(
                f"{name} has a joint prior, which its bounds would cut. Leave them out, and rule "
                "out that part with log_prior."
            )
        low, high, wraps = float(own.low[k]), float(own.high[k]), bool(own.periodic[k])
        found.marginals.append(Marginal(low, high, draws[:, k], periodic=wraps))
    found.terms.append(Term((first + np.argsort(order)).tolist(), log_density))


def _joint_methods(label: str, prior: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """One that draws so many rows, and one that gives the log-density of rows."""
    forms = "Give a leapfit.Density, or a frozen one of SciPy's, such as multivariate_normal(m, c)."
    if hasattr(prior, "ppf"):
        raise InputError(f"The prior of {label} is of one parameter. Give each its own. {forms}")
    if hasattr(prior, "log_pdf") and hasattr(prior, "sample"):
        if any(kind is not None for kind in getattr(getattr(prior, "energy", None), "kinds", ())):
            raise InputError(
                f"The prior of {label} has a discrete column. Give its marginal over the "
                "continuous ones, and the others priors of their own."
            )
        draw, function = (lambda count: prior.sample(count, 0)), prior.log_pdf
    elif hasattr(prior, "logpdf") and hasattr(prior, "rvs") and not callable(prior):
        draw, function = (lambda count: prior.rvs(size=count, random_state=0)), prior.logpdf
    else:
        raise InputError(f"The joint prior of {label} is {prior!r:.60}. {forms}")
    if isinstance(pair := draw(2), tuple) or np.ndim(pair) > 2:
        raise InputError(
            f"The prior of {label} draws matrices or tuples, not vectors. Give each of their free "
            "numbers a prior, or use prior_transform."
        )
    return (
        lambda count: np.array(draw(count), dtype=float).reshape(count, -1),
        lambda rows: np.reshape(function(rows), len(rows)),
    )
