"""Making checks: which ones, and their calls in one batch."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...core.calls import CHECK, EXPLORE
from ..context import Asking, Context, ask, together
from ..learn.proposal import Proposal
from .blind import Blind
from .protocol import Check, Errors, Finding
from .tempered import Tempered


def routine_checks(proposal: Proposal, count: int, context: Context) -> list[Check]:
    """Those of every round, with `count` calls in all."""
    if context.parts.checks:
        return context.parts.checks(proposal, count, context)
    blind = min(math.ceil(2 * context.settings.blind_share * count), count)
    return [Tempered.plan(proposal, count - blind, context), Blind.plan(proposal, blind, context)]


def make_checks(
    proposal: Proposal, checks: Sequence[Check], draws: np.ndarray, earlier: np.ndarray | None,
    noise: float, context: Context,
) -> Asking[tuple[np.ndarray, tuple[Finding, ...]]]:  # fmt: skip
    """Call the checks along with `draws` of the surrogate, whose ids are given too.

    Those, and the `earlier` ids of such draws, show the surrogate's usual error.
    """

    def errors_at(ids: np.ndarray) -> np.ndarray:
        return proposal.log_weights(context.calls.points[ids], context.values(ids), proposal.plain)

    tasks = [ask(proposal.geometry.constrain(check.u), CHECK) for check in checks]
    drawn, *checked = yield from together([ask(draws, EXPLORE), *tasks])
    usual = errors_at(drawn if earlier is None else np.r_[earlier, drawn])
    usual = usual[np.isfinite(usual)]
    middle, upper = np.quantile(usual, [0.5, 0.84]) if len(usual) else (0.0, 0.0)
    scatter = float(np.clip(upper - middle, noise, max(1, noise)))
    return drawn, tuple(
        check.judge(Errors(ids, errors_at(ids) - middle, scatter), context.settings)
        for check, ids in zip(checks, checked, strict=True)
    )
