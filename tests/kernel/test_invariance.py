"""Exact draws stay exact under a wrong surrogate, and only thanks to the accept step."""

import jax
import numpy as np
import pytest
from kernel.cases import Banana
from scipy import stats

from leapfit.core.space import Space
from leapfit.sampler.given_move import GivenMove
from leapfit.sampler.kernel_move import KernelMove
from leapfit.sampler.walk import Walk
from leapfit.sampler.walk_frame import in_free_coordinates
from leapfit.sampler.walk_pace import Pace
from leapfit.sampler.warp import Warp

CHAINS, STEPS = 3000, 4
SPACE = Space.parse(2, [(0, None), (-np.pi, np.pi)], periodic=[1])
TRUTH = stats.gamma(2), stats.vonmises(1.0)
ROOT, PACE = np.array([[1.0, 0.0], [0.5, 0.8]]), Pace((0.2, 0.5), (2, 5), cautious=0.3)


def log_prob(x):
    return np.log(x[0]) - x[0] + np.cos(x[1])


@pytest.mark.parametrize("accept", [True, False])
@pytest.mark.parametrize("kind", ["kernel", "given"])
def test_exact_draws_stay_exact(kind, accept):
    rng = np.random.default_rng(0)
    x = np.column_stack([part.rvs(CHAINS, random_state=rng) for part in TRUTH])
    warp, start = Warp.around(SPACE, x), x.copy()
    wrong = in_free_coordinates(Banana(scale=1.5, width=2.0, bend=0.4), warp, SPACE)
    move = KernelMove(wrong, ROOT, PACE)
    if kind == "given":
        move = GivenMove(wrong, ROOT, PACE, (0.5, 0.3, 0.2))
    with jax.enable_x64(True), np.errstate(all="ignore"):
        walk = Walk(warp, move, x, log_prob(x.T), STEPS, rng, "sampling")
        while asked := walk.ask():
            for slot, point in asked:
                step, chain = divmod(slot, CHAINS)
                # The control makes each proposal far better than the last, so that all are taken.
                walk.tell(slot, log_prob(point) + (0 if accept else 1e3 * (step + 1)))
                if walk.accepted[chain, step]:
                    x[chain] = point
    x = SPACE.wrap(x)
    assert (x != start).any(1).mean() > 0.7
    least = min(stats.kstest(x[:, i], part.cdf).pvalue for i, part in enumerate(TRUTH))
    assert least > 1e-3 if accept else least < 1e-9
