"""Densities that can be both drawn from and scored exactly."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import norm

SIDE = np.linspace(-5, 5, 251)
GRID = np.stack(np.meshgrid(SIDE, SIDE), -1).reshape(-1, 2)


def log_integral(log_density):
    """Over the square that holds every plane density, from values on `GRID`."""
    return logsumexp(log_density) + 2 * np.log(SIDE[1] - SIDE[0])


class Blurred:
    """Equal Gaussians at points of the complex plane."""

    def __init__(self, centres, widths):
        self.centres = np.column_stack([centres.real.ravel(), centres.imag.ravel()])
        self.widths = np.broadcast_to(widths, centres.shape).ravel()

    def draw(self, rng, n):
        k = rng.integers(len(self.centres), size=n)
        return self.centres[k] + self.widths[k, None] * rng.normal(size=(n, 2))

    def log_pdf(self, x):
        squares = cdist(x, self.centres, "sqeuclidean") / self.widths**2
        return logsumexp(-squares / 2 - np.log(2 * np.pi * len(self.widths) * self.widths**2), 1)


class Checkerboard:
    def draw(self, rng, n):
        x = rng.uniform([-4, 0], [4, 2], (n, 2))
        x[:, 1] += 2 * (x[:, 0] // 2 % 2) - 4 * rng.integers(2, size=n)
        return x

    def log_pdf(self, x):
        return np.where(((x // 2).sum(1) % 2 == 0) & (np.abs(x) < 4).all(1), -np.log(32), -np.inf)


class Sheet:
    """Thin parabolas, one for each pair of columns, in rotated axes."""

    def __init__(self, dim):
        self.dim, self.axes = dim, np.linalg.qr(np.random.default_rng(0).normal(size=(dim, dim)))[0]

    def draw(self, rng, n):
        along, across = rng.normal(size=(2, n, self.dim // 2))
        return np.hstack([along, (along**2 - 1) / 2 + 0.2 * across]) @ self.axes

    def log_pdf(self, x):
        along, across = np.split(x @ self.axes.T, 2, axis=1)
        return (norm.logpdf(along) + norm.logpdf(across, (along**2 - 1) / 2, 0.2)).sum(1)


class Banana:
    """Haario's twisted Gaussian in eight parameters. It is not normalised."""

    @staticmethod
    def across(x):
        return x[1] - 0.03 * (x[0] ** 2 - 100)

    @staticmethod
    def log_prob(x):
        return -0.5 * (x[0] ** 2 / 100 + Banana.across(x) ** 2 + x[2:] @ x[2:])

    @staticmethod
    def draw(rng, n):
        z = rng.normal(size=(n, 8))
        return np.column_stack([10 * z[:, 0], z[:, 1] + 3 * (z[:, 0] ** 2 - 1), z[:, 2:]])


def _turns(count):
    return np.exp(2j * np.pi * np.arange(count) / count)[:, None]


_T = np.linspace(0, 1, 100)
_ARM = 0.6 + 3 * np.sqrt(_T)
PLANES = {
    "eight_gaussians": Blurred(3 * _turns(8), 0.3),
    "two_spirals": Blurred(_turns(2) * _ARM * np.exp(2.5j * _ARM), 0.15),
    "rings": Blurred(_turns(120) * np.array([1.2, 2.4, 3.6]), 0.15),
    "moons": Blurred(_turns(2) * (2.2 * np.exp(1j * np.pi * _T) - 1.1 - 0.5j), 0.2),
    "pinwheel": Blurred(_turns(5) * (0.8 + 2.6 * _T) * np.exp(1.2j * _T), 0.1 + 0.15 * _T),
    "checkerboard": Checkerboard(),
}
