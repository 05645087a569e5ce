"""What the method needs to begin a round again. Unlike the rest of a store, it does not last."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..core.errors import FileError
from ..method.state import State
from ..store import codec
from ..surrogates.kernel.settings import KernelSettings
from .run import Outlook

# Raise this when a state's fields change their meaning. Changes of their names are noticed anyway.
STATE_VERSION = 3


@dataclass(frozen=True)
class Checkpoint:
    """`brought` names the user's own objects in a state. Only their names are stored."""

    surrogate: str
    packed_state: str
    rounds: int
    outlook: Outlook
    watched_from: int

    @staticmethod
    def pack(state: State, brought: Mapping[str, Any]) -> str:
        return codec.dumps(state, records=True, brought=brought)

    def state(self, brought: Mapping[str, Any]) -> State:
        return codec.loads(self.packed_state, records=True, brought=brought)

    def text(self) -> str:
        heading = {"state_version": STATE_VERSION, "leapfit": version("leapfit")}
        return codec.dumps(heading | codec.fields_of(self))

    @classmethod
    def read(cls, text: str | None, brought: Mapping[str, Any]) -> Checkpoint | None:
        """None if there is none that this version can take up."""
        fields = codec.loads(text) if text else {}
        fields.pop("leapfit", None)
        if fields.pop("state_version", None) != STATE_VERSION:
            return None
        checkpoint = cls(**fields | {"outlook": Outlook(*fields["outlook"])})
        try:
            checkpoint.state(brought)
        except codec.UnknownRecord:
            return None
        return checkpoint


def check_surrogate(text: str | None, surrogate: str, path: Path) -> None:
    stored = (codec.loads(text) if text else {}).get("surrogate", surrogate)
    if stored != surrogate:
        raise FileError(
            f"{path} holds a run with surrogate={stored}, not {surrogate}. "
            "Give the same surrogate, or a new path."
        )


def stored_log_q(text: str | None, brought: Mapping[str, Any]) -> Callable[..., Any] | None:
    """Of the surrogate in a checkpoint. None if it needs objects that were not brought."""
    checkpoint = Checkpoint.read(text, brought)
    return checkpoint.state(brought).log_density if checkpoint else None


def describe_surrogate(surrogate: Any) -> str:
    """Any energy keeps the draws exact, so one may take another's place."""
    is_named = surrogate is None or isinstance(surrogate, str | KernelSettings)
    return repr(surrogate) if is_named else "<an energy>"
