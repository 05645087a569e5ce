"""Density estimators. Each takes training rows, and gives a function from rows to log-densities."""

import copy
from functools import partial, wraps

import numpy as np


def standardising(estimator):
    @wraps(estimator)
    def fit(rows, **settings):
        centre, scale = rows.mean(0), rows.std(0)
        log_pdf = estimator((rows - centre) / scale, **settings)
        return lambda x: log_pdf((x - centre) / scale) - np.log(scale).sum()

    return fit


@standardising
def kde(rows):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KernelDensity

    search = GridSearchCV(KernelDensity(), {"bandwidth": np.geomspace(0.02, 2, 16)}, cv=5)
    return search.fit(rows).score_samples


@standardising
def mixture(rows):
    from sklearn.mixture import GaussianMixture
    from sklearn.model_selection import GridSearchCV

    sizes = [k for k in (1, 2, 3, 4, 6, 8, 16, 32, 64) if 10 * k < len(rows)]
    grid = {"n_components": sizes, "reg_covar": [1e-6, 1e-4, 1e-3, 1e-2, 1e-1]}
    return GridSearchCV(GaussianMixture(random_state=0), grid, cv=5).fit(rows).score_samples


@standardising
def flow(rows, hidden=(64, 64), transforms=3):
    """A neural spline flow, stopped on a held-out fifth. Its rate is halved on each plateau."""
    import torch
    import zuko

    torch.manual_seed(0)
    held, training = torch.tensor(rows).float().tensor_split([len(rows) // 5])
    model = zuko.flows.NSF(rows.shape[1], transforms=transforms, hidden_features=hidden)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    plateaus = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience=8)
    best, best_score, stale = None, -np.inf, 0
    while stale < 25:
        for batch in training[torch.randperm(len(training))].split(256):
            _descend(optimizer, -model().log_prob(batch).mean())
        with torch.no_grad():
            plateaus.step(score := model().log_prob(held).mean().item())
        stale += 1
        if score > best_score + 1e-4:
            best, best_score, stale = copy.deepcopy(model), score, 0
    return lambda x: best().log_prob(torch.tensor(x).float()).detach().numpy()


def _descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


ESTIMATORS = {
    "KDE": {"cross-validated": kde},
    "Mixture": {"cross-validated": mixture},
    "zuko": {"default": flow, "small": partial(flow, hidden=(32,), transforms=2)},
}
