"""The checks that cost no call: the prior, and a simulator's `log_prob`, at every stored point."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...core.calls import Calls
from ...core.errors import FileError
from ...core.records import Answer, Request
from ...evaluate.blackbox import BlackBox
from ...problem.problem import Problem
from ...store import codec
from ..run import Model
from .stored_calls import REMEDY, VALUE, StoredCalls

_PROBES, _REACHES = 128, (0.5, 1.0, 2.0, 4.0)


class CheapParts:
    """All of a model but its slow function."""

    def __init__(self, problem: Problem, model: Model) -> None:
        self._space, self._noisy = problem.space, problem.noisy
        self._prior, self._comparison = model.prior, model.comparison
        log_prior = model.log_prior
        self._log_prior = None if log_prior is None else BlackBox(log_prior, name="log_prior")

    def check_prior(self, stored: StoredCalls) -> list[Answer]:
        """Raise if it has changed. Return its answers where it used to fail, and now does not."""
        calls, rows = stored.calls, stored.calls.rows
        # A row that was answered without a call was ruled out. The others were added with a value.
        called, ruled_out = rows["called"], ~rows["called"] & (rows["finished"] > 0)
        added = ~called & np.isfinite(stored.values)
        ids = np.flatnonzero(called | ruled_out | added)
        now = np.full(len(calls), np.nan)
        x, now[ids] = self.log_priors(calls.points[ids])
        if self._prior:
            x, then = x[called[ids]], stored.points[called]
            if not np.all(np.abs(x - then) <= 1e-12 * np.abs(then) + 1e-7 * np.ptp(then, axis=0)):
                raise other_prior(stored.path)
        with np.errstate(invalid="ignore"):
            totals = rows["log_prob"] + np.nan_to_num(now, nan=-np.inf, neginf=-np.inf)
        differs = called & ~np.isnan(stored.values) & ~stored.agree(stored.values, totals)
        differs |= ruled_out & np.isneginf(stored.values) & np.isfinite(now)
        differs |= added & (stored.values >= stored.floor) & ~np.isfinite(now)
        for id in np.flatnonzero(differs)[:1].tolist():
            if not self._log_prior and self._prior:
                raise other_prior(stored.path)
            jacobian = rows["log_jacobian"][id] if self._prior else 0.0
            then = -math.inf if ruled_out[id] else rows["log_prior"][id] - jacobian
            subject = "The prior" if self._prior else "log_prior"
            raise stored.changed(subject, id, "a value" if added[id] else then, now[id] - jacobian)
        mended = ruled_out & np.isnan(stored.values) & ~np.isnan(now)
        return [Answer(id, now[id]) for id in np.flatnonzero(mended).tolist()]

    def check_comparison(self, stored: StoredCalls) -> list[Answer]:
        """Raise if `log_prob(x, outputs)` has changed its value.

        Return its answers where only the derived values have, or where it no longer fails.
        """
        calls, comparison, renewed = stored.calls, self._comparison, []
        if comparison is None or calls.outputs is None:
            return []
        for id in np.intersect1d(np.flatnonzero(calls.rows["called"]), calls.outputs.ids).tolist():
            then = calls.answer(id)
            simulated = then._replace(failure=None)
            now, error = comparison.answer(stored.request(id), simulated)
            value = -math.inf if now.failure else now.value
            if then.failure:
                renewed += [] if now.failure else [now]
            elif not stored.agree(stored.values[id], value + calls.rows["log_prior"][id]):
                if error:
                    raise error
                again = comparison.answer(stored.request(id), simulated)[0]
                if self._noisy and not now.failure and again.value != now.value:
                    return []  # it is random itself, so only repeated calls can tell
                self.check_data(stored)
                raise stored.stale(VALUE, now)
            elif not now.failure and _as_text(now.blob) != _as_text(then.blob):
                renewed.append(now._replace(value=then.value))
        return renewed

    def check_data(self, stored: StoredCalls) -> None:
        """Raise if those of a ready likelihood have changed."""
        then, now = stored.calls.data, self._comparison and self._comparison.data
        if then is not None and codec.dumps(now) != codec.dumps(then):
            raise FileError(f"{stored.path} holds a run on other data. {REMEDY}")

    def survey(self, stored: StoredCalls, settled: int) -> dict[str, np.ndarray] | None:
        """The cheap parts at points beyond the posterior's edge, to be kept with the run.

        The sampler can learn their constraints for free, and need leave no row behind one. So only
        these points show that one was lifted. Each extends the line between two stored calls.
        """
        ids = stored.bulk[stored.bulk < settled]
        if not len(ids) or not (self._log_prior or self._comparison):
            return None
        pairs = np.random.default_rng(0).choice(ids, (_PROBES, 2))
        reaches = np.resize(_REACHES, _PROBES)
        return {
            "pairs": pairs,
            "reaches": reaches,
            "values": self._beyond(stored.calls, pairs, reaches),
        }

    def check_survey(self, stored: StoredCalls, survey: dict[str, np.ndarray]) -> None:
        then, now = survey["values"], self._beyond(stored.calls, survey["pairs"], survey["reaches"])
        # With the likelihood in them, values are on the posterior's scale. A prior's are not.
        best = stored.best if self._comparison and not self._noisy else 0.0
        with np.errstate(invalid="ignore"):
            has_risen = (now > then) & ~np.isclose(now - best, then - best, 1e-3, 1e-3)
        differs = has_risen & ~stored.agree(-np.inf, now - best + stored.best)
        if self._comparison and not self._noisy:  # approximate draws lie where no call may
            differs |= (then >= stored.floor) & ~(now > then - 1e-3)
        if differs.any():
            name = "log_prob or the prior" if self._comparison else "log_prior"
            raise FileError(
                f"{name} no longer gives the values in {stored.path}: it has changed at the edge "
                f"of the posterior, as when a constraint is added or lifted. {REMEDY}"
            )

    @np.errstate(all="ignore")
    def _beyond(self, calls: Calls, pairs: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        near, far = np.moveaxis(calls.points[pairs], 1, 0)
        x, values = self.log_priors(near + reaches[:, None] * (near - far))
        if self._comparison and calls.outputs and not self._noisy:
            layout = calls.outputs.layout
            for i in np.flatnonzero(values > -np.inf):
                near, far = calls.outputs.read(pairs[i])
                outputs = layout.unflatten(near + reaches[i] * (near - far))
                simulated = Answer(0, 0.0, outputs=outputs)
                values[i] += self._comparison.answer(Request(0, x[i], 0), simulated)[0].value
        return values

    def log_priors(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The user's points, and the prior in the method's coordinates. NaN where it fails."""
        x = self._space.wrap(z)
        values = np.where(self._space.contains(x), 0.0, -np.inf)
        if self._prior:
            x, _, values = self._prior.locate(z)
        if self._log_prior:
            for i in np.flatnonzero(values > -np.inf):
                values[i] += self._log_prior.answer(Request(0, x[i], 0)).value
        return x, values


def other_prior(path: Path) -> FileError:
    return FileError(
        f"{path} holds a run with another prior. Give it as before; or give a new path, perhaps "
        "with warm_start=leapfit.load of this one."
    )


def _as_text(blob: Any) -> str | None:
    try:
        return codec.dumps(blob)
    except TypeError:  # the store says so when it is written
        return None
