"""Labels: how a quantity is shown to a reader. Text, with mathematics between dollars."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.errors import InputError

Labels = Mapping[str, str] | Sequence[str | None] | None


class Label(str):
    """Text whose mathematics has been checked. A plain `str` is a name, and is shown as typed."""


def parse_labels(labels: Any, names: Sequence[str], derived: Sequence[str] = ()) -> dict[str, str]:
    """From a dict, or from a label for each name. The keys of a dict are not checked."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        listed = (
            list(labels)
            if isinstance(labels, Iterable) and not isinstance(labels, str)
            else [labels]
        )
        if len(listed) not in (len(names), len(names) + len(derived)):
            raise InputError(
                f"There are {len(listed)} labels for {len(names)} parameters. Give one for each, "
                "or a dict from names to labels."
            )
        labels = dict(zip([*names, *derived], listed, strict=False))
    return {str(name): _checked(name, text) for name, text in labels.items() if text is not None}


def split_maths(label: str) -> list[str]:
    r"""Text and mathematics in turn, beginning with text, in which `\$` is a dollar."""
    parts = re.split(r"(?<!\\)\$", label)
    return [part if i % 2 else part.replace(r"\$", "$") for i, part in enumerate(parts)]


def maths_fault(label: str) -> str | None:
    """Why Matplotlib cannot set a label, if it cannot."""
    parts = split_maths(label)
    if len(parts) % 2 == 0:
        return "a $ is not closed"
    if len(parts) > 1:
        from matplotlib.mathtext import MathTextParser  # slow to import

        try:
            MathTextParser("path").parse(label)
        except (ValueError, RecursionError) as error:
            return re.sub(r"^Parse\w+: |\s*\(at char.*", "", str(error).strip().splitlines()[-1])
    return None


def _checked(name: str, label: Any) -> str:
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"The label of {name} is {label!r}. Give text, such as '$k_e$ [1/h]'.")
    if re.search(r"[\x00-\x1f]", label):
        raise InputError(
            f"The label of {name}, {label!r}, holds a control character: a backslash was taken for "
            r"an escape. Write r'$\theta$' in Python, and '$\theta$', in single quotes, in TOML."
        )
    if fault := maths_fault(label):
        raise InputError(
            f"The label of {name}, {label}, has broken mathematics: {fault}. Put what Matplotlib's "
            r"mathtext can set between a pair of dollars, and write \$ for a dollar sign."
        )
    return str(label)
