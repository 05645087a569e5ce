"""Losses that classify rows against contrasts.

Equation numbers are those of Lim, Huang, Courville and Pal, "Bijective-Contrastive Estimation".
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..bijections._base import Bijection, Moved, Rows
from ..core.errors import InputError
from ..mcmc.leapfrog import Potential

Loss = Float[Array, ""]


def bce(energy: Potential, rows: Rows, key: PRNGKeyArray, bijection: Bijection) -> Loss:
    """Binary BCE for any family: Eq. 3, averaged as in Eq. 4 without its stray minus sign.

    Args:
        energy: A function of one point.
        rows: A batch of points.
        key: A JAX random key.
        bijection: The family that makes the contrasts.
    """
    both = bijection.forward(rows, key, energy), bijection.inverse(rows, key, energy)
    contrasts = jax.tree.map(lambda *pair: jnp.stack(pair), *both)
    return jax.nn.softplus(_log_odds(energy, rows, contrasts)).sum(0).mean()


def bce_symmetric(energy: Potential, rows: Rows, key: PRNGKeyArray, bijection: Bijection) -> Loss:
    """Binary BCE for an inverse-symmetric family (Eq. 6): half of `bce`, at half the cost.

    Args:
        energy, rows, key, bijection: As for `bce`.
    """
    _require_symmetry(bijection, "bce")
    moved, log_jacobian = bijection.forward(rows, key, energy)
    return _cross_entropy(_log_odds(energy, rows, (moved[None], log_jacobian[None])))


def bce_multiclass(
    energy: Potential, rows: Rows, key: PRNGKeyArray, bijection: Bijection, contrasts: int = 4
) -> Loss:
    """Multiclass BCE, corrected: pick `x` out of the preimages of `t0(x)` under several members.

    The candidates are exchangeable, so the estimate is consistent, for any family.

    Args:
        energy, rows, key, bijection: As for `bce`.
        contrasts: The number of rivals for each row.
    """
    keys = jax.random.split(key, contrasts + 1)
    centres, outward = bijection.forward(rows, keys[0], energy)
    rivals, inward = jax.vmap(lambda one: bijection.inverse(centres, one, energy))(keys[1:])
    return _cross_entropy(_log_odds(energy, rows, (rivals, outward + inward)))


def bce_multiclass_biased(
    energy: Potential, rows: Rows, key: PRNGKeyArray, bijection: Bijection, contrasts: int = 4
) -> Loss:
    """Multiclass BCE as printed (Eq. 7). It is biased for more than one contrast.

    The true row is the centre of its own contrasts, so the fit is too wide: with unit shifts, a
    unit Gaussian's variance tends to 1.618 as `contrasts` grows. Use `bce_multiclass` to fit.

    Args:
        energy, rows, key, bijection: As for `bce`.
        contrasts: The number of rivals for each row.
    """
    _require_symmetry(bijection, "bce_multiclass")
    keys = jax.random.split(key, contrasts)
    rivals = jax.vmap(lambda one: bijection.forward(rows, one, energy))(keys)
    return _cross_entropy(_log_odds(energy, rows, rivals))


def nce(
    energy: Potential,
    rows: Rows,
    key: PRNGKeyArray,
    draw_noise: Callable[[PRNGKeyArray, int], Rows],
    noise_log_pdf: Potential,
) -> Loss:
    """Noise-contrastive estimation, against `draw_noise(key, n)` of normalised `noise_log_pdf(x)`.

    It fits the normaliser too, so the energy needs a free constant among its parameters.

    Args:
        energy, rows, key: As for `bce`.
        draw_noise: From a key and a count to so many points of noise.
        noise_log_pdf: The noise's normalised log-density at one point.
    """
    points = jnp.stack([rows, draw_noise(key, len(rows))])
    real, noise = jax.vmap(jax.vmap(lambda x: energy(x) + noise_log_pdf(x)))(points)
    return (jax.nn.softplus(real) + jax.nn.softplus(-noise)).mean()


def _log_odds(energy: Potential, rows: Rows, contrasts: Moved) -> Float[Array, "m n"]:
    """The log-odds of each contrast against its row."""
    moved, log_jacobian = contrasts
    points = jnp.concatenate([rows[None], moved])
    energies = jax.vmap(energy)(points.reshape(-1, rows.shape[1])).reshape(points.shape[:2])
    return energies[0] - energies[1:] + log_jacobian


def _cross_entropy(log_odds: Float[Array, "m n"]) -> Loss:
    return jax.nn.logsumexp(jnp.pad(log_odds, ((1, 0), (0, 0))), 0).mean()


def _require_symmetry(bijection: Bijection, general_form: str) -> None:
    if not bijection.symmetric:
        raise InputError(
            f"This objective needs an inverse-symmetric family, and this "
            f"{type(bijection).__name__} is not one. Use {general_form}, which takes any."
        )
