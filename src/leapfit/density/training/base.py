"""The tractable base: mixtures and an autoregressive model, blended on held-out rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..energies.grouped import Gate
from ..energies.mixture import Blend, Tractable
from .autoregressive import finished, fit_autoregressive, polish_autoregressive
from .em import Rows, refine
from .grouped import fit_gated, fit_grouped
from .loop import Training
from .mixtures import climb, component_budget, fit_members, pooled, stacking_weights
from .polish import Watch
from .sample import WIDE, Sample


class Base(NamedTuple):
    trial: Tractable  # has not seen the held-out rows
    final: Tractable  # has seen them all
    run: Training | None
    components: int  # of the mixture that predicted best


def fit_base(
    sample: Sample,
    turn: np.ndarray,
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
    gates: tuple[Gate, ...] = (),
) -> Base:
    """`gates` are of the last columns."""
    if 0 < len(gates) <= WIDE:
        plain = sample._replace(rows=sample.rows[:, : -len(gates)])
        base = fit_base(plain, turn, effort, watch, rng)
        trial, final = fit_gated(base[:2], sample, turn, gates, effort, rng)
        return base._replace(trial=trial, final=final)
    dim, training, held = sample.rows.shape[1], sample.training(), sample.held_out()
    most, count = min(128, component_budget(dim)), 15_000 if dim <= 16 else max(8000, 5 * dim)
    rungs = climb(sample.at_most(count, rng), turn, most, rng)
    best = max(rungs, key=lambda rung: rung.score)
    watch(best.score)
    members = fit_members(training.at_most(count, rng), turn, rungs, effort, rng)
    first = pooled([mixture for mixture, _ in members])
    rows = Rows(sample.at_most(int(np.clip(2e7 / (dim + 10) ** 2, 2 * count, 1e5)), rng), turn)
    last = pooled([refine(one, rows, prior, 8) for one, prior in members])
    del rows
    # Mixtures suffice in the plane, but their angles are independent within a component.
    if not (1 if len(turn) else 2) < dim <= WIDE:
        return Base(first, last, None, best.components)
    if sample.levels:
        trial, final, run = fit_grouped(sample, turn, (first, last), effort, watch, rng)
    else:
        run = fit_autoregressive(training, held, turn, effort, watch, rng)
        trial = finished(run.energy)
    logs = np.array([member.log_pdf(held.rows) for member in (first, trial)])
    # Two imagined rows favour the mixtures, which were judged on more of the table.
    share = stacking_weights(logs, held.weights)[1] * held.size / (held.size + 2)
    if share < 0.02:
        return Base(first, last, run, best.components)
    if run is not None and not sample.levels:
        final = polish_autoregressive(run, sample, rng)
    blended = np.logaddexp(logs[0] + np.log1p(-share), logs[1] + np.log(share))
    # Then the mixtures are not worth the time to score.
    if share > 0.9 and held.mean(blended - logs[1]) < 0.005 and not sample.levels:
        return Base(trial, final, run, best.components)
    weights = np.array([1 - share, share])
    return Base(Blend(weights, (first, trial)), Blend(weights, (last, final)), run, best.components)
