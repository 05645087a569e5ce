"""A ready likelihood as plain values, which a store keeps and every later release must read."""

from __future__ import annotations

from typing import Any

from ._base import Family, Likelihood
from ._continuous import LogNormal, Normal, StudentT
from ._counts import NegativeBinomial, Poisson

_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Normal, LogNormal, StudentT, Poisson, NegativeBinomial)
}


def describe(log_prob: Any) -> list[dict[str, Any]]:
    """A record for each term. There are none for a function or a subclass of the user's own."""
    terms: list[Any] = log_prob._terms() if isinstance(log_prob, Likelihood) else []
    if any(type(term) not in _KINDS.values() for term in terms):
        return []
    return [
        {
            "kind": type(term).__name__,
            "data": term.data,
            "columns": {key: _headings(part.columns) for key, part in term._data.parts.items()},
            "arguments": term._arguments(),
        }
        for term in terms
    ]


def rebuild(record: dict[str, Any]) -> Family:
    data, headings = record["data"], record["columns"]
    if any(headings.values()):
        import pandas as pd  # slow to import

        parts = data if isinstance(data, dict) else {None: data}
        tables = {key: pd.DataFrame(parts[key], columns=c) for key, c in headings.items() if c}
        data = data | tables if isinstance(data, dict) else tables[None]
    return _KINDS[record["kind"]](data, **record["arguments"])


def _headings(columns: list[Any] | None) -> list[Any] | None:
    return columns and [
        each if isinstance(each, str | int | float) else i for i, each in enumerate(columns)
    ]
