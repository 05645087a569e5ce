"""Fit the Lotka-Volterra equations to the Hudson's Bay Company's pelt counts, 1900 to 1920.

    python examples/lynx_and_hare.py [FOLDER]

The counts, in thousands, ship with PINTS, which takes them from P. Howard's lecture notes
"Modeling basics" (Texas A&M University, 2009).
"""

import sys
from pathlib import Path

import numpy as np
import pints.toy
from scipy.integrate import odeint

import leapfit
from leapfit.likelihoods import LogNormal

HARES, LYNX = pints.toy.LotkaVolterraModel().suggested_values().T
YEARS = 1900.0 + np.arange(len(HARES))
SLOW = ["births", "predation", "deaths", "feeding", "first hares", "first lynx"]
GUESS = np.array([1.0, 0.05, 1.0, 0.05, 30.0, 4.0, 0.4, 0.4])


def populations(theta):
    """The simulator. The two noise levels are not among its parameters, so they cost no calls."""
    births, predation, deaths, feeding, *first = theta

    def growth(logs, _):
        hares, lynx = np.exp(logs)
        return births - predation * lynx, feeding * hares - deaths

    hares, lynx = np.exp(odeint(growth, np.log(first), YEARS, rtol=1e-7)).T
    return {"hares": hares, "lynx": lynx}


def log_prior(theta):
    """Log-normal: each parameter is within a factor of about e of its guess."""
    return -np.sum(0.5 * np.log(theta / GUESS) ** 2 + np.log(theta))


def main(folder="."):
    result = leapfit.sample(
        LogNormal({"hares": HARES, "lynx": LYNX}, sd={"hares": "hare noise", "lynx": "lynx noise"}),
        GUESS,
        simulator=populations,
        slow=SLOW,
        names=[*SLOW, "hare noise", "lynx noise"],
        log_prior=log_prior,
        bounds=[(0, None)] * 8,
        seed=1,
    )
    print(result.summary())
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    result.plot_corner().savefig(folder / "corner.png")
    fit = result.plot_predictions(x=YEARS)
    for axes in fit.axes:
        axes.set_xticks(YEARS[::5])
    fit.savefig(folder / "fit.png")
    print(f"Wrote {folder / 'corner.png'} and {folder / 'fit.png'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
