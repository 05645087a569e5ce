"""One real problem in each of Cobaya, bilby and pyPESTO, with its default sampler and with leapfit.

python benchmarks/frameworks.py [HOST ...] [--seeds N]

Both samplers get the same problem through the host, and every call of the likelihood counts.
leapfit is asked for as many effective draws as the host's sampler gave, and for 1,000 at least.
The bar is that the posteriors agree, and that leapfit needs at most a fifth of the calls.
The other samplers' runs are kept in bench-output/frameworks; delete it to run them again.
"""

import argparse
import logging
import math
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import integrate, special, stats

KEPT = Path("bench-output/frameworks")
LEAST_ESS = 1_000
MOST_CALLS, MOST_ERRORS = 1 / 5, 4
REFERENCE = "importance sampling"
QUANTILES = (0.05, 0.16, 0.5, 0.84, 0.95)


class Run(NamedTuple):
    draws: np.ndarray  # (chains, draws, d)
    calls: int
    log_evidence: float = math.nan
    log_evidence_error: float = math.nan
    converged: bool = True


class Counted:
    """Hosts copy what they are given, so the count is kept in the class."""

    calls = 0

    def __init__(self, function):
        self._function, Counted.calls = function, 0

    def __call__(self, *args):
        Counted.calls += 1
        return self._function(*args)


def in_chains(rows, chains):
    return np.reshape(rows, (chains, -1, np.shape(rows)[-1]))


# Baryon acoustic oscillations in DESI's second data release (DESI Collaboration 2025,
# arXiv:2503.14738), rounded from the files of Cobaya's `bao.desi_dr2`. Distances are over r_d.
# Redshift, D_M, D_H, their two variances, and their covariance:
BAO = np.array(
    [
        [0.510, 13.5876, 21.8629, 0.028347, 0.183928, -0.032606],
        [0.706, 17.3507, 19.4553, 0.032375, 0.111469, -0.023745],
        [0.934, 21.5756, 17.6415, 0.026173, 0.040418, -0.011294],
        [1.321, 27.6009, 14.1760, 0.105337, 0.050423, -0.029031],
        [1.484, 30.5119, 12.8170, 0.583020, 0.268336, -0.195216],
        [2.330, 38.9890, 8.6315, 0.282686, 0.010214, -0.023140],
    ]
)
NEAREST = 0.295, 7.9417, 0.005790  # which has only D_V, and its variance
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def dark_energy(omegam, hrd, w, wa):
    """A flat universe, in which dark energy has the equation of state w + wa (1 - a)."""

    def hubble_distance(z):
        dark = (1 + z) ** (3 * (1 + w + wa)) * np.exp(-3 * wa * z / (1 + z))
        return 2997.92458 / hrd / np.sqrt(omegam * (1 + z) ** 3 + (1 - omegam) * dark)

    z = np.r_[NEAREST[0], BAO[:, 0]]
    across = hubble_distance(np.outer(z, NODES + 1) / 2) @ WEIGHTS * z / 2
    along = hubble_distance(z)
    volume = np.cbrt(z[0] * across[0] ** 2 * along[0])
    m, h, (mm, hh, mh) = across[1:] - BAO[:, 1], along[1:] - BAO[:, 2], BAO[:, 3:].T
    pairs = (m * m * hh - 2 * m * h * mh + h * h * mm) / (mm * hh - mh**2)
    return -0.5 * (pairs.sum() + (volume - NEAREST[1]) ** 2 / NEAREST[2])


def in_cobaya(options):
    """Dark energy from DESI's distances: a thin, curved ridge that the prior on wa cuts off."""
    import cobaya

    def parameter(low, high, guess, step):
        guesses = {"dist": "norm", "loc": guess, "scale": step}
        return {"prior": {"min": low, "max": high}, "ref": guesses, "proposal": step}

    counted = Counted(dark_energy)
    parameters = {
        "omegam": parameter(0.01, 0.99, 0.3, 0.01),
        "hrd": parameter(10, 1000, 100, 1),
        "w": parameter(-3, 1, -1, 0.02),
        "wa": parameter(-3, 2, 0, 0.05),
    }
    info = {
        "likelihood": {"bao": lambda omegam, hrd, w, wa: counted(omegam, hrd, w, wa)},
        "prior": {"early_matter": "lambda w, wa: 0 if w + wa < 0 else -np.inf"},
        "params": parameters,
        "sampler": {"leapfit": options} if options else {"mcmc": {"seed": 1}},
        "debug": logging.ERROR,
    }
    products = cobaya.run(info)[1].products()
    table = products["sample"]
    rows = np.repeat(table[list(parameters)].to_numpy(), table["weight"].astype(int), axis=0)
    if not options:
        return Run(rows[None, len(rows) // 5 :], Counted.calls)  # its R-1 skips that much too
    chains = len(products["leapfit"].draws)
    return Run(in_chains(rows, chains), Counted.calls, converged=products["converged"])


def in_bilby(options):
    """The fall in the Nile's flow at Aswan, 1871 to 1970: two levels, a date and the scatter."""
    import bilby
    from statsmodels.datasets import nile

    years, flow = nile.load_pandas().data[["year", "volume"]].to_numpy().T

    def levels(years, before, after, date):
        # Each year's flow is its mean, so the year of the change has some of each level.
        return after + (before - after) * np.clip(date - years, 0, 1)

    counted = Counted(levels)
    likelihood = bilby.likelihood.GaussianLikelihood(
        years, flow, lambda years, before, after, date: counted(years, before, after, date)
    )
    priors = {
        "before": bilby.prior.Normal(1000, 200),
        "after": bilby.prior.Normal(1000, 200),
        "date": bilby.prior.Uniform(1871, 1971),
        "sigma": bilby.prior.LogUniform(50, 500),
    }
    names = list(priors)
    bilby.core.utils.logger.setLevel(logging.ERROR)
    bilby.core.utils.random.seed(1)
    warnings.filterwarnings("ignore", category=FutureWarning, module="bilby")  # of its own code
    quiet = {"seed": 1, "check_point": False, "check_point_plot": False, "print_progress": False}
    with tempfile.TemporaryDirectory() as folder:
        sampler = {"sampler": "leapfit", **options} if options else quiet
        result = bilby.run_sampler(likelihood, priors, outdir=folder, save=False, **sampler)
    rows = result.posterior[names].to_numpy()
    evidence = result.log_evidence, result.log_evidence_err
    if not options:  # independent draws, but in the order of their likelihoods
        return Run(np.random.default_rng(0).permutation(rows)[None], Counted.calls, *evidence)
    converged = result.meta_data["leapfit"]["converged"]
    return Run(
        in_chains(rows, result.sampler_kwargs["chains"]), Counted.calls, *evidence, converged
    )


def lynx_and_hare():
    """Lotka-Volterra equations for the Hudson's Bay pelt counts, on log10 scales."""
    import pints.toy

    logs = np.log(pints.toy.LotkaVolterraModel().suggested_values())
    years, guess = np.arange(len(logs)), np.log10([0.8, 0.04, 0.8, 0.04, 25, 5, 0.4, 0.4])

    def growth(y, _, birth, predation, death, feeding):
        return birth - predation * math.exp(y[1]), feeding * math.exp(y[0]) - death

    def objective(exponents):
        x = 10 ** np.asarray(exponents)
        path = integrate.odeint(growth, np.log(x[4:6]), years, tuple(x[:4].tolist()), rtol=1e-6)
        return np.sum(0.5 * ((logs - path) / x[6:]) ** 2 + np.log(x[6:]))

    return objective, guess


def in_pypesto(options, **settings):
    import pypesto
    import pypesto.sample

    from leapfit.bridges.pypesto import LeapfitSampler

    objective, guess = lynx_and_hare()
    logging.getLogger("pypesto").setLevel(logging.ERROR)
    problem = pypesto.Problem(
        pypesto.Objective(Counted(objective)), guess - 1, guess + 1, x_scales=["log10"] * 8
    )
    if options:
        pypesto.sample.sample(problem, None, sampler := LeapfitSampler(options), x0=guess)
        return Run(sampler.result.draws, Counted.calls, converged=sampler.result.converged)
    # Adaptive Metropolis has no rule for stopping, so it goes on until it has as many draws.
    np.random.seed(1)  # noqa: NPY002, since pyPESTO draws from the global state
    sampler = pypesto.sample.AdaptiveMetropolisSampler({"show_progress": False} | settings)
    sampler.initialize(problem, guess)
    while True:
        sampler.sample(5_000)
        trace = sampler.get_samples().trace_x
        if ess(draws := trace[:, trace.shape[1] // 5 :]) >= LEAST_ESS:
            return Run(draws, Counted.calls)


def by_importance_sampling(_):
    """A third opinion, with no chain. The proposal changes only its efficiency."""
    (objective, guess), rows = lynx_and_hare(), kept("pypesto", "adaptive Metropolis").draws[0]
    proposal = stats.multivariate_t(rows.mean(0), 1.2 * np.cov(rows.T), df=8, seed=0)
    x = proposal.rvs(30_000)
    x = x[(np.abs(x - guess) < 1).all(1)]
    weights = special.softmax(-np.array([objective(each) for each in x]) - proposal.logpdf(x))
    # So few of them are all but independent.
    count = int(1 / (weights @ weights) / 5)
    return Run(np.random.default_rng(0).choice(x, (1, count), p=weights), len(x))


# The first of each is the host's default. pyPESTO's keeps adapting so fast that its draws come out
# too narrow, so two more say who is right.
SAMPLERS = {
    "cobaya": {"mcmc": in_cobaya},
    "bilby": {"dynesty": in_bilby},
    "pypesto": {
        "adaptive Metropolis": in_pypesto,
        "decay_constant=0.8": partial(in_pypesto, decay_constant=0.8),
        REFERENCE: by_importance_sampling,
    },
}


def ess(draws):
    """Of the worst parameter."""
    return min(float(array_stats.ess(each, method="bulk")) for each in np.moveaxis(draws, -1, 0))


def worst_gap(first, second):
    """In Monte Carlo errors: over means, variances, five quantiles and all correlations."""
    pooled = np.vstack([draws.reshape(-1, draws.shape[-1]) for draws in (first, second)])

    def estimates(draws):
        z = (draws - pooled.mean(0)) / pooled.std(0)
        i, j = np.triu_indices(z.shape[-1])
        below = [draws < cut for cut in np.quantile(pooled, QUANTILES, axis=0)]
        series = np.moveaxis(np.concatenate([z, z[..., i] * z[..., j], *below], axis=-1), -1, 0)
        sizes = [min(float(array_stats.ess(each, method="mean")), each.size) for each in series]
        return series.mean((1, 2)), series.var((1, 2)) / sizes

    (one, one_variance), (other, other_variance) = estimates(first), estimates(second)
    return float(np.max(np.abs(one - other) / np.sqrt(one_variance + other_variance)))


def kept(host, sampler):
    file = KEPT / f"{host} {sampler}.npz"
    if not file.exists():
        run = SAMPLERS[host][sampler]({})
        KEPT.mkdir(parents=True, exist_ok=True)
        np.savez(file, **run._asdict())
    with np.load(file) as arrays:
        return Run(**{name: arrays[name][()] for name in Run._fields})


def compare(ours, theirs, is_reference):
    gap, centre = worst_gap(ours.draws, theirs.draws), ours.draws.mean((0, 1))
    # The control: the same measure must tell a posterior that is a fifth wider.
    control = worst_gap(centre + 1.2 * (ours.draws - centre), theirs.draws)
    widths = theirs.draws.std((0, 1)) / ours.draws.std((0, 1))
    evidence = ours.log_evidence - theirs.log_evidence
    error = math.hypot(ours.log_evidence_error, theirs.log_evidence_error)
    has_evidence = math.isfinite(theirs.log_evidence)
    faults = {
        "not converged": not ours.converged,
        "posteriors differ": not gap < MOST_ERRORS,
        "too few draws to tell": not control > MOST_ERRORS,
        "evidences differ": has_evidence and not abs(evidence) < 3 * error,
        "too many calls": not is_reference and ours.calls > MOST_CALLS * theirs.calls,
    }
    return [
        *(f"{run.calls:,} ({ess(run.draws):,.0f})" for run in (theirs, ours)),
        f"{theirs.calls / ours.calls:.1f}" * (not is_reference),
        f"{gap:.1f} ({control:.1f})",
        f"{widths.min():.2f} to {widths.max():.2f}",
        f"{evidence:+.2f} ± {error:.2f}" * has_evidence,
        ", ".join(name for name, found in faults.items() if found) or "none",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"any of {', '.join(SAMPLERS)}")
    parser.add_argument("--seeds", type=int, default=3, help="the number of leapfit's runs")
    given = parser.parse_args()
    for host in set(given.hosts) - set(SAMPLERS):
        parser.error(f"There is no host {host}. Choose from: {', '.join(SAMPLERS)}.")
    print(
        "| Host | Sampler | Seed | Its calls (ESS) | leapfit's calls (ESS) | Times fewer "
        "| Worst gap (control) | Its widths over leapfit's | Gap in evidence | Faults |"
    )
    print("|---" * 10 + "|")
    for host in given.hosts or SAMPLERS:
        others = {sampler: kept(host, sampler) for sampler in SAMPLERS[host]}
        sizes = [ess(run.draws) for sampler, run in others.items() if sampler != REFERENCE]
        wanted, run = math.ceil(max(LEAST_ESS, *sizes)), next(iter(SAMPLERS[host].values()))
        for seed in range(1, given.seeds + 1):
            ours = run({"ess": wanted, "seed": seed, "progress": False})
            for sampler, theirs in others.items():
                cells = [host, sampler, str(seed), *compare(ours, theirs, sampler == REFERENCE)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
