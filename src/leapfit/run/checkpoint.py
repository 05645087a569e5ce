"""What a method needs to begin a round again. Unlike the rest of a store, it does not last."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..core.energy import Energy
from ..core.errors import FileError
from ..core.problem import Problem
from ..sampler.methods import NAMED, choose_method
from ..store import codec
from ..surrogates.kernel.settings import KernelSettings
from .run import Outlook

# Raise this when a state's fields change their meaning. Changes of their names are noticed anyway.
STATE_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    surrogate: str
    packed_state: str
    rounds: int
    outlook: Outlook
    watched_from: int

    @classmethod
    def of(
        cls, surrogate: str, state: Any, rounds: int, outlook: Outlook, watched_from: int
    ) -> Checkpoint:
        return cls(surrogate, codec.dumps(state, records=True), rounds, outlook, watched_from)

    def state(self) -> Any:
        return codec.loads(self.packed_state, records=True)

    def text(self) -> str:
        heading = {"state_version": STATE_VERSION, "leapfit": version("leapfit")}
        return codec.dumps(heading | codec.fields_of(self))

    @classmethod
    def read(cls, text: str | None, surrogate: str, path: Path, done: bool) -> Checkpoint | None:
        """None for a run that is `done`, which needs no state and so outlives its version."""
        fields = codec.loads(text) if text else {}
        if fields.get("surrogate", surrogate) != surrogate:
            raise FileError(
                f"{path} holds a run with surrogate={fields['surrogate']}, not {surrogate}. "
                "Give the same surrogate, or a new path."
            )
        if done:
            return None
        writer = fields.pop("leapfit", "of another version")
        if fields.pop("state_version", None) == STATE_VERSION:
            checkpoint = cls(**fields | {"outlook": Outlook(*fields["outlook"])})
            try:
                checkpoint.state()
            except codec.UnknownRecord:
                pass
            else:
                return checkpoint
        raise FileError(
            f"{path} was written by leapfit {writer}, whose sampler this version cannot take up. "
            "Nothing is lost, and leapfit.load reads it. To go on, install that version; or give "
            f"a new store, with warm_start=leapfit.load({str(path)!r})."
        )


def stored_energy(text: str | None, problem: Problem) -> Energy | None:
    """The surrogate in a checkpoint. None if the user's own objects made it, or another version."""
    names = {describe_surrogate(name): name for name in (None, *NAMED)}
    fields = codec.loads(text) if text else {}
    if fields.get("surrogate") not in names or fields.get("state_version") != STATE_VERSION:
        return None
    try:
        state = codec.loads(fields["packed_state"], records=True)
    except codec.UnknownRecord:
        return None
    return choose_method(problem, names[fields["surrogate"]], None).energy(state, problem)


def describe_surrogate(surrogate: Any) -> str:
    """Any energy keeps the draws exact, so one may take another's place."""
    is_named = surrogate is None or isinstance(surrogate, str | KernelSettings)
    return repr(surrogate) if is_named else "<an energy>"
