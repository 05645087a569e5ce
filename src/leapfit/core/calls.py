"""Every point of a run, with what came of it."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .free import FreeCoordinates
from .outputs import Layout, Outputs
from .records import Answer, Failure

if TYPE_CHECKING:
    import pandas as pd

# Phases. Only calls of SAMPLING can become draws, along with the points that the chains start from.
START, SEARCH, CLIMB, EXPLORE, SAMPLING, CHECK, RIDGE = (
    "start", "search", "climb", "explore", "sampling", "check", "ridge",
)  # fmt: skip
# Rows with a value that cost no call: from outputs or values already known, and from the surrogate.
REUSED, EMULATED = "reused", "emulated"


class Calls:
    """A table with a row for each id.

    A point that the bounds or `log_prior` rule out has a row too, but is not `called`.
    With `coordinates`, points and densities are in those, and each row has the user's point too.
    """

    def __init__(self, dim: int, coordinates: FreeCoordinates | None = None) -> None:
        self.coordinates = coordinates
        self.source: Calls | None = None  # of a table that `as_posed` made
        posed = (
            [("posed", float, (coordinates.posed.dim,)), ("log_jacobian", float)]
            if coordinates
            else []
        )
        self._rows = np.zeros(
            0,
            dtype=[
                ("point", float, (dim,)),
                ("log_prob", float),  # the function's value, NaN for a failure
                ("log_prior", float),
                ("seconds", float),
                ("finished", float),  # Unix time
                ("phase", "U24"),
                ("called", bool),
                ("seed", np.int64),
                *posed,
            ],
        )
        self._length = 0
        self.n_evals = 0
        self.blobs: dict[int, Any] = {}
        self.failures: dict[int, Failure] = {}
        self.outputs: Outputs | None = None  # of a simulator
        self.data: Any = None  # that a ready likelihood compared them with: an array or a dict
        self.statement: dict[str, Any] = {}  # of the likelihood and the priors, for the results

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._length]

    @property
    def points(self) -> np.ndarray:
        return self.rows["point"]

    @property
    def measured(self) -> np.ndarray:
        """The ids of the rows whose values are the model's, and not a surrogate's."""
        return np.flatnonzero(self.rows["phase"] != EMULATED)

    def values(self, ids: Any = slice(None)) -> np.ndarray:
        """The log-posterior: -inf beyond a wall, and NaN where a call failed or is not back."""
        return self.rows["log_prob"][ids] + self.rows["log_prior"][ids]

    def reserve(self, count: int, phase: str | np.ndarray) -> np.ndarray:
        """Add `count` blank rows, and give their ids."""
        first, self._length = self._length, self._length + count
        if self._length > len(self._rows):
            spare = np.zeros(self._length, self._rows.dtype)
            self._rows = np.concatenate([self._rows, spare])
        self.rows["log_prob"][first:] = np.nan
        self.rows["phase"][first:] = phase
        if self.coordinates:  # until the run has located them
            self.rows["posed"][first:] = self.rows["log_jacobian"][first:] = np.nan
        return np.arange(first, self._length)

    def place(self, id: int, point: np.ndarray, log_prior: float, seed: int = 0) -> None:
        self._rows["point"][id], self._rows["log_prior"][id] = point, log_prior
        self._rows["seed"][id] = seed

    def record(self, answer: Answer, called: bool = True) -> None:
        row = self._rows[answer.id]
        row["log_prob"], row["seconds"], row["called"] = answer.value, answer.seconds, called
        row["finished"] = time.time()
        self.n_evals += called
        if answer.blob is not None:
            self.blobs[answer.id] = answer.blob
        if answer.failure is not None:
            self.failures[answer.id] = answer.failure
        if answer.outputs is not None:
            layout = Layout.of(answer.outputs)
            # It can change only while no call has worked, when the user mends the simulator.
            if self.outputs is None or self.outputs.layout != layout:
                self.outputs = Outputs(layout)
            self.outputs.add(answer.id, layout.flatten(answer.outputs))

    def answer(self, id: int) -> Answer:
        """As it was recorded."""
        row, kept = self.rows[id], self.outputs
        outputs = kept.layout.unflatten(kept.read(id)) if kept and id in kept else None
        return Answer(
            id, row["log_prob"], self.blobs.get(id), self.failures.get(id), row["seconds"], outputs
        )

    def add(
        self, points: np.ndarray, values: np.ndarray, phase: str, outputs: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows whose log-posteriors, and perhaps flat outputs, are known without a call."""
        ids = self.reserve(len(points), phase)
        self.points[ids], self.rows["log_prob"][ids] = points, values
        if outputs is not None and self.outputs:
            for id, flat in zip(ids.tolist(), outputs, strict=True):
                self.outputs.add(id, flat)
        return ids

    def take(self, ids: np.ndarray) -> Calls:
        """A table of these rows alone, numbered from 0."""
        taken = Calls(self.points.shape[1], self.coordinates)
        taken._rows, taken._length = self.rows[ids], len(ids)
        taken.n_evals = int(taken.rows["called"].sum())
        taken.outputs = self.outputs and self.outputs.take(ids)
        taken.data, taken.statement = self.data, self.statement
        for old, new in (self.blobs, taken.blobs), (self.failures, taken.failures):
            if old:
                new.update((i, old[id]) for i, id in enumerate(ids.tolist()) if id in old)
        return taken

    def as_posed(self) -> Calls:
        """In the user's units."""
        if self.coordinates is None:
            return self
        posed = self.moved(self.rows["posed"], -self.rows["log_jacobian"])
        posed.source = self
        return posed

    def moved(self, points: np.ndarray, log_jacobian: np.ndarray) -> Calls:
        """The same rows in other coordinates. The Jacobian is of the present ones by those."""
        moved = copy.copy(self)
        moved.coordinates = moved.source = None
        moved._rows = np.zeros(len(self), Calls(points.shape[1])._rows.dtype)
        for name in moved._rows.dtype.names or ():
            moved._rows[name] = points if name == "point" else self.rows[name]
        moved._rows["log_prior"] += log_jacobian
        moved.blobs, moved.failures = dict(self.blobs), dict(self.failures)
        return moved

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """The rows that cost a call."""
        import pandas as pd  # slow to import

        ids = np.flatnonzero(self.rows["called"])
        rows, failures = self.rows[ids], [self.failures.get(id) for id in ids.tolist()]
        facts = {
            "log_prob": rows["log_prob"],
            "log_prior": rows["log_prior"],
            "stage": rows["phase"],
            "seconds": rows["seconds"],
            "finished": pd.to_datetime((rows["finished"] * 1e3).astype(int), unit="ms", utc=True),
            "failure": [failure and failure.kind for failure in failures],
            "message": [failure and failure.message for failure in failures],
        }
        if self.blobs:
            facts["blob"] = np.fromiter(map(self.blobs.get, ids.tolist()), object, len(ids))
        columns = dict(zip(names, rows["point"].T, strict=True))
        for name, column in facts.items():
            while name in columns:
                name += "_"
            columns[name] = column
        return pd.DataFrame(columns, index=pd.Index(ids, name="call")).infer_objects()
