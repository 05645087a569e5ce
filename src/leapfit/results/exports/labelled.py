"""Draws for xarray, ArviZ and netCDF."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr
from xarray.core import indexing

from ...problem.evidence import UNKNOWN, normalised_evidence
from ..fields import grouped_arrays
from ..outputs import LazyOutputs, at_draws, observed
from ..record import RunRecord
from ..replicates import log_likelihood, replicates, terms_of
from .variables import claim, variables

# The groups that may be too long for memory.
_DESCRIPTIONS = {
    "outputs": "The simulator's outputs, without the noise of measurement",
    "posterior_predictive": "New data: the outputs with the likelihood's noise",
    "log_likelihood": "Of each datum, given the others",
}
_BLOCK = 2**22  # numbers written at once


class _OnDisk(xr.backends.BackendArray):
    """Lets xarray index long outputs without reading them."""

    def __init__(self, outputs: LazyOutputs) -> None:
        self.outputs, self.shape, self.dtype = outputs, outputs.shape, outputs.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(
            key, self.shape, support, self.outputs.__getitem__
        )


def dataset(run: RunRecord) -> xr.Dataset:
    parameters, log_prob, blobs, _ = variables(run)
    return _dataset(parameters | log_prob | blobs, run)


def for_arviz(run: RunRecord) -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ. Install it with: pip install arviz") from error
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**_groups(run))
    return xr.DataTree.from_dict(_groups(run))


def write_netcdf(run: RunRecord, path: Path) -> None:
    groups = _groups(run, _netcdf_name)
    drawn = groups["posterior"].data_vars.values()
    for variable, (name, _) in zip(drawn, grouped_arrays(run), strict=True):
        variable.attrs["long_name"] = name.replace("\0", "")
    long = {title: groups[title] for title in _DESCRIPTIONS if title in groups}
    groups |= {title: each.drop_vars(list(each)) for title, each in long.items()}
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")
    with h5netcdf.File(path, "a") as file:  # xarray would read all the outputs into memory
        for title, name, values in ((t, n, v) for t in long for n, v in long[t].items()):
            group = file[title]
            group.dimensions.update(zip(values.dims[2:], values.shape[2:], strict=True))
            written = group.create_variable(name, values.dims, float)
            step = max(_BLOCK // max(math.prod(values.shape[2:]), 1), 1)
            for chain, first in product(range(len(values)), range(0, values.shape[1], step)):
                written[chain, first : first + step] = values[chain, first : first + step].values


def _groups(run: RunRecord, spell: Callable[[str], str] = str) -> dict[str, Any]:
    # A DataTree takes a slash for a step down the tree.
    parameters, _, blobs, _ = variables(run, lambda name: spell(name.replace("/", "_")))
    groups = {"posterior": parameters, "sample_stats": {"lp": run.log_prob}, "blobs": blobs}
    datasets = {name: _dataset(arrays, run) for name, arrays in groups.items() if arrays}
    return datasets | _simulated(run, lambda key: spell(str(key).replace("/", "_")))


def _simulated(run: RunRecord, spell: Callable[[Any], str]) -> dict[str, xr.Dataset]:
    """The outputs; and the data, their replicates and log-likelihood, under the same names."""
    if (table := run.calls.outputs) is None:
        return {}
    found = {"outputs": at_draws(run)}
    if terms := terms_of(run):
        found["posterior_predictive"] = replicates(run, terms, 0).at_draws()
        found["log_likelihood"] = log_likelihood(run, terms).at_draws(
            gaps=False
        )  # `loo` takes none
    data, taken = table.layout.unflatten(observed(table, run.calls.data)), {"chain", "draw"}
    if table.layout.keys is None:
        found, data = {title: {"outputs": each} for title, each in found.items()}, {"outputs": data}
    names, groups = {key: claim(spell(key), taken) for key in data}, {}
    for title, arrays in found.items():
        groups[title] = _dataset({names[key]: values for key, values in arrays.items()}, run)
        groups[title].attrs["description"] = _DESCRIPTIONS[title]
    measured = {
        name: (groups["outputs"][name].dims[2:], data[key])
        for key, name in names.items()
        if not np.isnan(data[key]).all()
    }
    return groups | ({"observed_data": xr.Dataset(measured)} if measured else {})


def _netcdf_name(name: str) -> str:
    """netCDF wants a letter, digit or underscore first, no control character, and no last space."""
    return re.sub(r"^(?!\w)|[\x00-\x1f\x7f]|\s$", "_", name)


def _dataset(arrays: dict[str, Any], run: RunRecord) -> xr.Dataset:
    taken, data = set(arrays), {}
    for name, values in arrays.items():
        own = [claim(f"{name}_dim_{k}", taken) for k in range(values.ndim - 2)]
        is_lazy = isinstance(values, LazyOutputs)
        held = indexing.LazilyIndexedArray(_OnDisk(values)) if is_lazy else values.copy()
        data[name] = xr.Variable(("chain", "draw", *own), held)
    chains, draws = run.log_prob.shape
    facts = {
        "inference_library": "leapfit",
        "inference_library_version": version("leapfit"),
        **run.marks,
        "converged": int(run.verdict.converged),  # netCDF has no booleans
        "exact": int(run.report.exact),
        "reasons": "\n".join(run.reasons),
        "n_evals": run.n_evals,
    }
    if math.isfinite(run.report.log_evidence):
        facts["log_evidence"] = run.report.log_evidence
        facts["log_evidence_error"] = run.report.log_evidence_error
        facts["prior_is"] = run.prior_is
        if run.prior_is != UNKNOWN:
            usual = normalised_evidence(run.report.log_evidence, run.prior_is, run.space)
            facts["normalised_log_evidence"] = usual
    return xr.Dataset(data, {"chain": np.arange(chains), "draw": np.arange(draws)}, facts)
