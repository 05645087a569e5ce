"""Columns of dates: read as numbers, and written back in the form that they came in."""

from __future__ import annotations

import datetime
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError

_EMPTY = {"", "na", "n/a", "nan", "nat", "null", "none"}
_KINDS = "date", "datetime", "datetime64"  # as pandas names them
_DAY = 86_400_000  # milliseconds
_GLANCE = 20  # texts, which decide whether a column holds dates
_FEW = 20  # dates; so few say nothing of the calendar, and repeated texts are then categories
_DAYS = [
    *(mark.join(order) for order in (("%Y", "%m", "%d"), ("%Y", "%b", "%d")) for mark in "-/."),
    *(
        mark.join([*order, year])
        for year in ("%Y", "%y")
        for order in (("%d", "%m"), ("%m", "%d"), ("%d", "%b"), ("%d", "%B"), ("%b", "%d"))
        for mark in "-/. "
    ),
    "%b %d, %Y", "%B %d, %Y", "%B %d %Y", "%d%b%Y", "%a, %d %b %Y", "%a %d %b %Y", "%A, %B %d, %Y",
    "%A, %d %B %Y", "%A %d %B %Y", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y",
]  # fmt: skip
_TIMES = [
    mark + time + zone
    for mark in (" ", "T", ", ")
    for time in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
    for zone in ("", "Z", "%z", " %z", " UTC", " GMT")
]
_ORDINAL = r"(?<=\d)(?:st|nd|rd|th)\b"


@dataclass(frozen=True)
class Dates:
    """A column of dates, whose numbers count a `unit` from 1 January 1970."""

    spelling: str | None  # a format of `strftime`, where the column is text
    zone: str | None  # its time zone; the numbers are then in UTC
    is_date_object: bool = False  # the cells are `datetime.date`
    unit: str = "day"  # or "weekday", or "month"

    def numbers(self, cells: np.ndarray, name: str) -> np.ndarray:
        """NaN for an empty cell."""
        stamps = self._stamps(cells, name)
        days = np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _DAY)
        if self.unit == "day":
            return days
        whole = np.nan_to_num(days).astype("datetime64[D]")
        if self.unit == "month":
            return whole.astype("datetime64[M]").astype(float) + 0 * days
        return np.busday_count(np.datetime64(0, "D"), whole) + 0 * days

    def cells(self, numbers: np.ndarray) -> pd.Series:
        if self.unit == "month":
            stamps = numbers.round().astype("datetime64[M]")
        elif self.unit == "weekday":
            stamps = np.busday_offset(np.datetime64(0, "D"), numbers.round().astype(int))
        else:
            stamps = (numbers * _DAY).round().astype("datetime64[ms]")
        column = pd.Series(stamps.astype("datetime64[us]"))
        if self.zone is not None:
            column = column.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        if self.spelling is not None:
            return column.dt.strftime(self.spelling).astype(object)
        return column.dt.date if self.is_date_object else column

    def _stamps(self, cells: np.ndarray, name: str) -> np.ndarray:
        which, distinct = pd.factorize(cells)
        texts = pd.Series(distinct)
        is_text = np.array([isinstance(cell, str) for cell in distinct], bool)
        stamps = np.full(len(texts) + 1, np.datetime64("NaT", "ms"))  # the last is for no cell
        is_due = np.array([not _is_empty(cell) for cell in distinct], bool)
        is_date = np.array(
            [isinstance(cell, datetime.date | np.datetime64) for cell in distinct], bool
        )
        stamps[:-1][is_date] = _parsed(texts[is_date], None)
        for spelling in self.spelling or "ISO8601", "ISO8601":
            left = is_text & np.isnat(stamps[:-1])
            stamps[:-1][left] = _parsed(_tidied(texts[left]), spelling)
        for i in np.flatnonzero(is_due & np.isnat(stamps[:-1])):
            like = self.cells(np.array([11_322.0 if self.unit == "day" else 371]))[0]
            raise InputError(
                f"Column {name}, row {np.argmax(which == i)}, is {distinct[i]!r}, which is no "
                f"date like {like}. Mend it, or write it as YYYY-MM-DD."
            )
        return stamps[which]


def find_dates(cells: np.ndarray, name: str) -> Dates | None:
    """The form of a column's cells, if they are dates."""
    kind = pd.api.types.infer_dtype(cells := cells[~pd.isna(cells)])
    if kind in _KINDS and len(cells):
        zone = getattr(cells[0], "tzinfo", None)
        return Dates(None, None if zone is None else _name_of(zone), kind == "date")
    if kind != "string":
        return None
    distinct = [cell for cell in pd.unique(cells) if not _is_empty(cell)]
    if len(distinct) <= min(_FEW, len(cells) / 2):
        return None
    texts = _tidied(pd.Series(distinct))
    read = {one: Dates(one, "UTC" if "%z" in one else None) for one in _spellings(texts)}
    stamps = {one: _parsed(texts, one) for one in read}
    is_other = np.isnat(_parsed(texts, "ISO8601")) if read else True
    misses = {one: (np.isnat(found) & is_other).mean() for one, found in stamps.items()}
    # A few misses are slips, which get an error. Many show texts that only resemble dates.
    best = [one for one, share in misses.items() if share <= min(0.1, *misses.values())]
    best = [one for one in best if not np.isnat(stamps[one]).all()]
    for other in best[1:]:
        if (differs := abs(stamps[other] - stamps[best[0]]) > np.timedelta64(0)).any():
            i = differs.argmax()
            first, second = (f"{pd.Timestamp(stamps[one][i]):%d %B %Y}" for one in (best[0], other))
            raise InputError(
                f"In column {name}, day and month cannot be told apart: {distinct[i]!r} may be "
                f"{first} or {second}. Write the dates as YYYY-MM-DD, or convert them with "
                "pandas.to_datetime(column, dayfirst=...)."
            )
    return read[best[0]] if best else None


def looks_like_dates(cells: Any) -> bool:
    """For a column of a file, before all of it is read."""
    distinct = [cell for cell in pd.unique(pd.Series(cells).dropna()) if not _is_empty(cell)]
    kind = pd.api.types.infer_dtype(distinct)
    if kind == "string":
        return any(_spellings(_tidied(pd.Series(distinct))))
    return kind in _KINDS


def in_one_unit(forms: dict[int, Dates], days: np.ndarray) -> dict[int, Dates]:
    """With the longest unit that all of a table's dates keep to, so that they can be compared."""
    days = np.unique(days[~np.isnan(days)])
    if len(days) <= _FEW or (days % 1).any():
        return forms
    whole = days.astype("datetime64[D]")
    is_monthly = (whole.astype("datetime64[M]") == whole).all()
    unit = "month" if is_monthly else "weekday" if np.is_busday(whole).all() else "day"
    return {i: replace(form, unit=unit) for i, form in forms.items()}


def _spellings(texts: pd.Series) -> Iterator[str]:
    """Those that read one of the first three texts, so long as one of them reads most texts."""
    glance = texts[:_GLANCE].tolist()
    if not any(re.search(r"\d.*\d", text) for text in glance):
        return
    found: dict[str, None] = {}
    for text in glance[:3]:
        times = [""]
        if clock := re.search(r"(?:,? |T)\d{1,2}:\d\d.*", text):
            times = [time for time in _TIMES if _reads(clock[0], time)][:1]
            text = text[: clock.start()]
        days = [day for day in _DAYS if _reads(text, day)]
        found |= dict.fromkeys(day + time for day, time in itertools.product(days, times))
    if any(2 * sum(_reads(text, one) for text in glance) > len(glance) for one in found):
        yield from found


def _name_of(zone: datetime.tzinfo) -> str:
    """One that pandas reads back, such as Europe/Oslo or UTC+01:00."""
    if isinstance(zone, datetime.timezone):
        return str(datetime.timezone(zone.utcoffset(None)))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def _parsed(cells: pd.Series, spelling: str | None) -> np.ndarray:
    """In UTC, with NaT for what is not so spelled."""
    stamps = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True)
    return stamps.dt.tz_localize(None).to_numpy("datetime64[ms]")


def _reads(text: str, spelling: str) -> bool:
    try:
        datetime.datetime.strptime(text, spelling)
    except ValueError:
        return False
    return True


def _tidied(texts: pd.Series) -> pd.Series:
    return texts.astype(str).str.strip().map(lambda text: re.sub(_ORDINAL, "", text))


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _EMPTY
