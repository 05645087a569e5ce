"""Draws for xarray, ArviZ and netCDF."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...core.evidence import UNKNOWN, normalised_evidence
from ..record import RunRecord
from .variables import Arrays, claim, variables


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
    for variable, name in zip(groups["posterior"].data_vars.values(), run.names, strict=True):
        variable.attrs["long_name"] = name.replace("\0", "")
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")


def _groups(run: RunRecord, spell: Callable[[str], str] = str) -> dict[str, Any]:
    # A DataTree takes a slash for a step down the tree.
    parameters, _, blobs, _ = variables(run, lambda name: spell(name.replace("/", "_")))
    groups = {"posterior": parameters, "sample_stats": {"lp": run.log_prob}, "blobs": blobs}
    return {name: _dataset(arrays, run) for name, arrays in groups.items() if arrays}


def _netcdf_name(name: str) -> str:
    """netCDF wants a letter, digit or underscore first, no control character, and no last space."""
    return re.sub(r"^(?!\w)|[\x00-\x1f\x7f]|\s$", "_", name)


def _dataset(arrays: Arrays, run: RunRecord) -> xr.Dataset:
    taken, data = set(arrays), {}
    for name, values in arrays.items():
        own = [claim(f"{name}_dim_{k}", taken) for k in range(values.ndim - 2)]
        data[name] = (("chain", "draw", *own), values.copy())
    chains, draws = run.log_prob.shape
    facts = {
        "inference_library": "leapfit",
        "inference_library_version": version("leapfit"),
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
