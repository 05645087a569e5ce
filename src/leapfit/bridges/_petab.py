"""A PEtab problem in two parts: its simulated observables, and their comparison with the data."""

from __future__ import annotations

import numbers
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from pypesto.C import MODE_FUN, ROADRUNNER_SIMULATION
from pypesto.objective import AggregatedObjective, NegLogParameterPriors

from ..likelihoods._base import Likelihood

_UNSCALED: dict[str, Any] = {"lin": lambda x: x, "log": np.exp, "log10": lambda x: 10.0**x}


class Series(NamedTuple):
    """The measurements of one observable, in one condition."""

    condition: str
    column: int
    rows: np.ndarray  # of the condition's simulation, counted from its end
    times: np.ndarray
    values: np.ndarray
    distribution: str
    noise: float | tuple[int, str]  # a number; or the index of a free parameter, and its scale


class Simulator:
    """From the slow parameters to the observables, at the times of the measurements."""

    def __init__(
        self, problem: Any, objective: Any, series: dict[str, Series], slow: list[int]
    ) -> None:
        self.objective, self.series, self.slow = objective, series, slow
        # A noise level changes no observable, so any will do.
        self._full = problem.get_full_vector(np.clip(1.0, problem.lb, problem.ub))
        self._places = np.array(problem.x_free_indices)[slow]

    def __call__(self, x: np.ndarray) -> dict[str, np.ndarray]:
        full = self._full.copy()
        full[self._places] = x
        with np.errstate(all="ignore"):
            found = self.objective.call_unprocessed(full, (0,), MODE_FUN, return_dict=True)
        tables = {key: np.array(each) for key, each in found[ROADRUNNER_SIMULATION].items()}
        return {key: tables[s.condition][s.rows, s.column] for key, s in self.series.items()}


class Measurements(Likelihood):
    """The problem's likelihood, by pyPESTO's own formulas."""

    def __init__(self, series: dict[str, Series], formulas: dict[str, Any]) -> None:
        super().__init__({key: each.values for key, each in series.items()})
        self._alike = []
        for name, noise in dict.fromkeys((s.distribution, s.noise) for s in series.values()):
            keys = [k for k, s in series.items() if (s.distribution, s.noise) == (name, noise)]
            values = np.concatenate([series[key].values for key in keys])
            self._alike.append((keys, values, name, noise))
        self._formulas = formulas

    def __call__(self, x: Any, outputs: Any) -> float:
        total = 0.0
        for keys, values, name, noise in self._alike:
            sd = _UNSCALED[noise[1]](x[noise[0]]) if isinstance(noise, tuple) else noise
            with np.errstate(all="ignore"):
                simulated = np.concatenate([outputs[key] for key in keys])
                total += self._formulas[name](values, simulated, sd).sum()
        return float(total)


def parts_of(objective: Any) -> list[Any]:
    """The terms that an objective adds up."""
    if not isinstance(objective, AggregatedObjective):
        return [objective]
    return [part for each in objective._objectives for part in parts_of(each)]


def split(problem: Any) -> tuple[Simulator, Measurements] | None:
    """None unless RoadRunner simulates it, and each noise level is a number or a parameter."""
    models = [p for p in parts_of(problem.objective) if not isinstance(p, NegLogParameterPriors)]
    if len(models) != 1 or type(objective := models[0]).__name__ != "RoadRunnerObjective":
        return None
    from pypesto.objective.roadrunner.roadrunner_calculator import LLH_TYPES

    free = [objective.x_ids[i] for i in problem.x_free_indices]
    fixed = {
        objective.x_ids[i]: value
        for i, value in zip(problem.x_fixed_indices, problem.x_fixed_vals, strict=True)
    }
    if len({data.condition_id for data in objective.edatas}) < len(objective.edatas):
        return None  # pyPESTO returns only one of the simulations that share a condition
    counts = Counter(name for data in objective.edatas for name in data.observable_ids)
    series, needed = {}, set()
    for data, (before, mapping, _, scales) in zip(
        objective.edatas, objective.parameter_mapping, strict=True
    ):
        for i, name in enumerate(data.observable_ids):
            formula = data.noise_formulae[i]
            if isinstance(formula, numbers.Real):
                noise: Any = float(formula)
            elif (source := mapping.get(formula)) in free:
                noise = free.index(source), scales[formula]
            elif isinstance(value := fixed.get(source, fixed.get(formula, source)), numbers.Real):
                noise = float(_UNSCALED[scales[formula]](value))
            else:
                return None
            rows = np.flatnonzero(~np.isnan(data.measurements[:, i + 1]))
            series[name if counts[name] == 1 else f"{name} {data.condition_id}"] = Series(
                data.condition_id, i + 1, rows - len(data.measurements), data.timepoints[rows],
                data.measurements[rows, i + 1], data.noise_distributions[i], noise,
            )  # fmt: skip
        levels = {key for key in data.noise_formulae if _is_only_noise(key, objective)}
        needed |= {v for each in (before, mapping) for k, v in each.items() if k not in levels}
    levels = {each.noise[0] for each in series.values() if isinstance(each.noise, tuple)}
    slow = [i for i, name in enumerate(free) if i not in levels or name in needed]
    return (
        (Simulator(problem, objective, series, slow), Measurements(series, LLH_TYPES))
        if slow
        else None
    )


def _is_only_noise(name: Any, objective: Any) -> bool:
    """Whether neither the model nor any observable's formula has this name."""
    files = objective.petab_problem
    in_formula = files.observable_df["observableFormula"].astype(str).str.contains(rf"\b{name}\b")
    return not (files.model.has_entity_with_id(str(name)) or in_formula.any())
