"""What each mechanism of the sampler is worth: runs with it switched off, beside the default's.

python -m benchmarks.mechanisms [SEEDS]
"""

import math
import sys
import warnings

import numpy as np

import leapfit
from benchmarks.ledger import measure, publish
from benchmarks.models import PROBLEMS
from leapfit.core.settings import Settings, using

# For each: the settings that switch it off, and a problem on which it should matter.
MECHANISMS = {
    "Fits from the prior": ({"agreeing_fits": 0}, "beats"),
    "Screened starts": ({"screened_draws": 1}, "beats"),
    "Giving up slow fits": ({"patience": math.inf}, "beats"),
    "Crossed starts": ({"crossover": 0}, "beats"),
    "Exchanged components": ({"exchanges": False}, "lifetimes"),
    "The test of the residuals": ({"residual_test": False}, "chain"),
    "Scattered draws": ({"scattered_draws": 0}, "needle"),
    "The pull to each start": ({"pull": 0}, "receptors"),
    "Deferred fits": ({"eager_share": 1}, "hurried"),
    "The emulator's doubt": ({"doubt": 0}, "receptors"),
    "The learned metric": ({"metric_iterations": 0}, "receptors"),
    "Warped inputs": ({"warps": False}, "hurried"),
    "Short walks after setbacks": ({"most_setbacks": 0}, "sheets"),
    "Flat frames": ({"flat_frames": False}, "sheets"),
    "Learning from hopeless values": ({"least_fading": 1}, "sheets"),
    "Hamiltonian moves": ({"hamiltonian_share": 0}, "receptors"),
    "Local metrics": ({"local_metrics": 0}, "receptors"),
    "Mixtures of many components": ({"most_components": 1}, "receptors"),
    "Scouts": ({"scouts": 0}, "sheets"),
    "Profiles": ({"profiles": False}, "tendril"),
    "Straightening": ({"straighten": False}, "thread"),
    "Following ridges": ({"stubborn_rounds": 10**6}, "thread"),
    "The floor under the energy": ({"floor_depth": 1e3}, "thread"),
    "Tips": ({"tip_calls": 0}, "banana"),
    "Detours": ({"detours": False}, "elbow"),
    "Eased tails": ({"tail_easing": 0}, "tails"),
    "Balanced subsampling": ({"balancing": 0}, "banana"),
    "Checks while drawing": ({"sampling_checks": 0}, "skirt"),
    "Blind calls": ({"blind_share": 0}, "skirt"),
    "Fits from far calls": ({"outlier_fits": 0}, "foothill"),
}


def run(name, without, seed):
    """`error` is that of the event's probability, in standard errors at the stated ESS."""
    problem = PROBLEMS[name]()
    changes = MECHANISMS[without][0] if without else {}
    with using(Settings(**changes)), warnings.catch_warnings(action="ignore"):
        result = leapfit.sample(
            **{"max_evals": 8_000, "ess": 400} | problem.arguments, seed=seed, progress=False
        )
    p = problem.probability
    share = problem.event(result.draws).mean() if result.draws.size else 0
    error = abs(share - p) * math.sqrt(result.ess / (p * (1 - p)))
    return {"converged": result.converged, "calls": result.n_evals, "error": error}


def describe(name, without, seeds):
    runs = [measure(run, name, without, seed) for seed in seeds]
    claims = [each["error"] < 4 for each in runs if each["converged"]]
    calls = math.exp(np.mean([math.log(each["calls"]) for each in runs]))
    return f"{sum(claims)} right, {len(claims) - sum(claims)} false; {calls:,.0f}"


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    rows = [
        [mechanism, f"`{name}`", describe(name, "", seeds), describe(name, mechanism, seeds)]
        for mechanism, (_, name) in MECHANISMS.items()
    ]
    publish("benchmarks.md", "mechanisms", ["Mechanism", "Problem", "With it", "Without it"], rows)
