"""The library's remedies, put in the terms of the command and of its TOML file."""

from __future__ import annotations

import re
from typing import Any

# Each is a phrase of ours, and so is unlikely to be in a traceback of the user's.
_PHRASES: dict[str, Any] = {
    r"Pass files=\[(.+?)\] to Command": r"Add files = [\1] under [model]",
    r"warm_start=leapfit\.load\((.+?)\)": r"--warm-start \1",
    r"warm_start=leapfit\.load of this one": "this one as --warm-start",
    r"leapfit\.load (reads|can read)": r"`leapfit summary` \1",
    r"([Rr]aise|[Gg]ive) max_evals": r"\1 --max-evals",
    r"([Rr]aise|lower) (chains|workers|timeout)\b": r"\1 --\2",
    r"max_time (ended|is \S+\. Give)": r"--max-time \1",
    r"or give x0\.": "or a guess.",
    r"pass timeout=": "add --timeout",
    r"pass a longer timeout": "give a longer --timeout",
    r"give a new path": "give a new --store",
    r"ess=inf never": "--ess inf never",
    r"multimodal=True has": "--multimodal has",
    r"Leave out multimodal=False": "Leave out --near",
    r"pass (noisy|approximate)=True": r"add --\1",
    r"([Ll])eave approximate out": lambda m: "Use --exact" if m[1] == "L" else "use --exact",
    r"([Ll])eave warm_start out": r"\1eave --warm-start out",
    r"pass the function as simulator=, with a log_prob\(x, outputs\) that compares them": (
        "name it in a TOML file with [data] and a [likelihood] that compares them"
    ),
    r"Pass it as simulator=, or call its outputs method": "Add [data] and a [likelihood]",
    r"leave simulator out": "leave [likelihood] out",
    r"or use a ready one from leapfit\.likelihoods": "or give [likelihood] a kind",
    r"make names= agree with it, or list only the program's parameters in slow=": (
        "list only the program's parameters in slow"
    ),
    r"make names= agree": "make the names agree",
    r"its spelling and slow=": "its spelling, and the [[parameters]]",
    r"(with|without) (noisy|approximate)=True": r"\1 --\2",
    r"Pass (one from .{30,40} )?your model as simulator=[^.]*": (
        "Name your model in a TOML file, with [data] and a [likelihood] that has a kind"
    ),
    r"With vectorize=True": "With vectorize = true",
    r"add prior_is='(\w+)'": r"add --prior-is \1",
    r"Give colors\.": "Give --colors.",
    r"use plot_surrogate": "use --kind surrogate",
    r"is added with result\.derive": "is added with --derive",
}


def in_command_terms(text: str) -> str:
    for phrase, replacement in _PHRASES.items():
        # A summary's lines are wrapped already.
        text = re.sub(phrase.replace(" ", r"\s+"), replacement, text)
    return text


def as_keys(text: str, place: str) -> str:
    """The reader of tables speaks of options of `leapfit fit`. A TOML file has them as keys."""
    for option, key in (
        (r", or leave (?:the column|it) out with --columns", ""),
        (r"--decimal ([.,])", rf'decimal = "\1" {place}'),
        (r"--header (\w+)(?<!out)", rf"header = \1 {place}"),
        (r"--(decimal|header|sheet|columns)\b", rf"\1 {place}"),
    ):
        text = re.sub(option, key, text)
    return text
