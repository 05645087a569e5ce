"""The keys of a store's lasting documents. Every later release must read them.

Each key is also the name of a record's attribute. If an attribute is renamed, its key stays, and
is translated here. A key that is added needs a default, as older stores lack it.
"""

from __future__ import annotations

from typing import Any

SCHEMA = {
    "problem": (
        "space", "guesses", "noisy", "multimodal", "chains", "seed", "labels", "derived",
        "prior_is", "slow", "coordinates", "guessed", "field",
    ),
    "space": ("low", "high", "periodic", "names"),
    "coordinates": ("posed", "slow", "space", "scales", "sinh", "levels", "is_cube"),
    "progress": ("settled", "report", "verdict", "limits", "done"),
    "report": (
        "draws", "acceptance", "doubts", "faults", "notes", "hopeless", "log_evidence",
        "log_evidence_error", "exact", "surrogate_error", "searched", "learned",
    ),
    "verdict": ("r_hat", "ess_bulk", "ess_tail", "doubts", "faults"),
    "limits": ("ess", "max_evals", "approximate"),
    "layout": ("keys", "shapes"),
}  # fmt: skip


def document(kind: str, record: Any) -> dict[str, Any]:
    """What is kept of a record."""
    return {key: getattr(record, key) for key in SCHEMA[kind]}
