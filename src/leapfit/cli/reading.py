"""What every input has in common: files that cannot be read, and names that are misspelt."""

from __future__ import annotations

import contextlib
import csv
import difflib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..core.errors import FileError, InputError, LeapfitError


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with a file, the message begins with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except LeapfitError:
        raise
    except FileNotFoundError:
        raise FileError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except UnicodeDecodeError:
        raise FileError(
            f"{path} is not UTF-8 text. Save it with the encoding UTF-8; in Excel, as 'CSV UTF-8' "
            "or as .xlsx."
        ) from None


def find(name: str, known: Sequence[str], kind: str) -> int:
    """The place of a name. Case, spaces and a first # count only where they tell names apart."""
    for spell in str, folded:
        places = [i for i, each in enumerate(known) if spell(each) == spell(name)]
        if len(places) == 1:
            return places[0]
        if places:
            raise InputError(f"More than one {kind} is called {name!r}. Give each its own name.")
    nearest = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listed(known)}."
    raise InputError(f"There is no {kind} {name!r}. {hint}")


def folded(name: str) -> str:
    return "_".join(name.casefold().lstrip("# ").replace("-", " ").replace("_", " ").split())


def listed(names: Iterable[str], most: int = 30) -> str:
    words = list(names)
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def split_list(text: str) -> list[str]:
    """`a, b` or `a,"b,c"`."""
    return [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]


def split_pairs(entries: Sequence[str] | None, option: str, example: str) -> list[tuple[str, str]]:
    pairs = []
    for entry in entries or []:
        # A label may hold an equals sign, and a name may begin with one.
        name, _, value = entry[1:].partition("=")
        if not value.strip():
            raise InputError(f"{option} {entry} is not NAME=VALUE. Write, say, {option} {example}.")
        pairs.append(((entry[0] + name).strip(), value.strip()))
    return pairs


def parse_bounds(entries: Sequence[str], names: Sequence[str]) -> dict[int, tuple[float, float]]:
    bounds = {}
    for entry in entries:
        name, _, ends = entry.rpartition("=")
        try:
            low, high = ends.split(":")
            pair = float(low or -math.inf), float(high or math.inf)
            if low == high and low.lstrip("+-").isdigit():  # a program is then sent no point
                pair = int(low), int(low)
        except ValueError:
            name = ""
        if not name:
            raise InputError(
                f"--bounds {entry} is not NAME=LOW:HIGH. Write, say, a=0:1 or a=0:inf."
            )
        bounds[find(name, names, "parameter")] = pair
    return bounds
