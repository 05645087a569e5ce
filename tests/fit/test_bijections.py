import jax
import jax.numpy as jnp
import numpy as np
import pytest

import leapfit
from leapfit.bijections import (
    Composition,
    Custom,
    Hamiltonian,
    Mixture,
    Orthogonal,
    Permutation,
    Scaling,
    Shift,
)
from leapfit.bijections._base import warn_if_blind

pytestmark = pytest.mark.usefixtures("_unoptimised")

ROWS = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
BEND = Custom(
    lambda x, key: jnp.sinh(x) + jax.random.normal(key, x.shape),
    lambda y, key: jnp.arcsinh(y - jax.random.normal(key, y.shape)),
)


def energy(x):
    return 0.5 * x @ x


@pytest.mark.parametrize(
    "family",
    [
        Shift(root=np.tril(np.ones((3, 3)))),
        Mixture(Scaling(), Permutation(), weights=(2, 1)),
        Composition(Orthogonal(), Scaling(), BEND),
    ],
)
def test_inverse_and_jacobian(family):
    @jax.jit
    def round_trip(key):
        moved, log_jacobian = family.forward(ROWS, key, energy)
        jacobian = jax.jacfwd(lambda rows: family.forward(rows, key, energy)[0])(ROWS)
        true = jnp.linalg.slogdet(jnp.einsum("iaib->iab", jacobian))[1]
        return moved, log_jacobian, true, *family.inverse(moved, key, energy)

    for seed in range(20):
        moved, log_jacobian, true, back, log_back = round_trip(jax.random.key(seed))
        assert not np.allclose(moved, ROWS)
        np.testing.assert_allclose(back, ROWS, atol=1e-4)
        np.testing.assert_allclose([log_jacobian, -log_back], [true, true], atol=1e-3)


def test_the_hamiltonian_map_keeps_energy_and_survives_divergence():
    move = jax.jit(lambda family: family.forward(ROWS, jax.random.key(0), energy))
    moved, fall = move(Hamiltonian(0.03, steps=30))
    np.testing.assert_allclose(0.5 * (moved**2 - ROWS**2).sum(1), fall, atol=0.01)
    assert np.abs(fall).max() > 0.3
    moved, fall = move(Hamiltonian(1e6, steps=30))
    assert (moved == ROWS).all()
    assert (fall < -1e20).all()


@pytest.mark.parametrize(
    "family",
    [
        Permutation(),
        Orthogonal(),
        Scaling(),
        Mixture(Permutation(), Orthogonal()),
        Composition(Permutation(), Scaling()),
        Custom(
            lambda x, key: x + jax.random.normal(key), lambda y, key: y - jax.random.normal(key)
        ),
    ],
)
def test_a_blind_family_is_named(family):
    with pytest.warns(leapfit.LeapfitWarning, match=r"cannot identify.*Shift"):
        warn_if_blind(family, ROWS)


@pytest.mark.parametrize("family", [Shift(), BEND, Mixture(Orthogonal(), Scaling())])
def test_a_family_that_reaches_everywhere_keeps_nothing(family):
    assert not family.invariants(ROWS)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Shift(0), "scale"),
        (lambda: Shift(accuracy=0.2), "accuracy"),
        (lambda: Mixture(Shift(), weights=[1, 2]), "weights"),
        (lambda: Composition([Shift()]), "takes bijections"),
        (lambda: Custom(BEND.there, BEND.there).invariants(ROWS), "does not undo"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(leapfit.InputError, match=message):
        make()
