"""Seeded tables and results with awkward text are written and read back, and lose no row."""

import csv
import random

import getdist
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from outputs.cases import make_result

from leapfit.cli.reading import folded
from leapfit.cli.tables.read import Choice, read_table
from leapfit.results.exports import tables

PIECES = [
    *"ab#,;|\t \"'=+-@*$\\/%é温\N{LINE SEPARATOR}\x0c\x85\n\r",
    "# ", "\r\n", "=1+1", "x y", "7", "1.5", "NA", "of ",
]  # fmt: skip
ONE_LINE = [piece for piece in PIECES if not set(piece) & set("\r\n")]


def text(rng, pieces=PIECES):
    return "".join(rng.choices(pieces, k=rng.randint(1, 4)))


def names(rng, count, pieces=PIECES):
    """Each has a letter of its own, so that no two are alike."""
    return [
        text(rng, pieces) + own + text(rng, pieces) * rng.randint(0, 1) for own in "pqrs"[:count]
    ]


def quoted(words):
    return ",".join('"{}"'.format(word.replace('"', '""')) for word in words)


def plainly(words):
    return [folded(" ".join(word.split())) for word in words]


@pytest.mark.parametrize("seed", range(200))
def test_a_table_with_labels(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "table.csv"
    rows = np.random.default_rng(seed).normal(size=(rng.randint(3, 40), rng.randint(1, 3)))
    heads, place = names(rng, 1 + rows.shape[1], ONE_LINE), rng.choice([0, 0, rows.shape[1]])
    labels = [rng.choice(["", "#"]) + text(rng, ONE_LINE) + "z" for _ in rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"))
        writer.writerow(heads)
        for label, row in zip(labels, rows.tolist(), strict=True):
            writer.writerow([*row[:place], label, *row[place:]])
    heads = [tables.unguarded(head) for i, head in enumerate(heads) if i != place]
    table = read_table(Choice(path, quoted(heads)))
    assert_array_equal(table.rows, rows)
    assert plainly(table.names) == plainly(heads)


@pytest.mark.parametrize("seed", range(100))
def test_a_table_that_leapfit_wrote(tmp_path, seed):
    rng = random.Random(seed)
    rows = np.random.default_rng(seed).normal(size=(20, rng.randint(1, 4)))
    heads, path = names(rng, rows.shape[1]), tmp_path / f"table{rng.choice(tables.SUFFIXES)}"
    tables.write_table(pd.DataFrame(rows, columns=heads), path)
    table = read_table(Choice(path))
    assert_array_equal(table.rows, rows)
    assert plainly(table.names) == plainly(heads)


@pytest.mark.parametrize("seed", range(20))
def test_every_export(tmp_path, seed):
    rng = random.Random(seed)
    heads = names(rng, 3)
    key = heads.pop()
    result = make_result(heads, length=10, blob=lambda x: {key: text(rng)})
    draws, words = result.draws.reshape(-1, 2), result.to_dataframe()[key].tolist()
    for suffix in ".csv", ".tsv", ".parquet", ".nc", ".txt":
        result.export(tmp_path / f"run{suffix}")

    for suffix, separator in (".csv", ","), (".tsv", "\t"):
        path = tmp_path / f"run{suffix}"
        with path.open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file, delimiter=separator)
        assert header[-1] == "unconverged"
        texts = [*header[2:4], *(row[-2] for row in rows)]
        assert list(map(tables.unguarded, texts)) == heads + words
        assert not any(each.lstrip().startswith(tuple("=+-@")) for each in texts)
        assert len(pd.read_csv(path, sep=separator)) == len(draws)
        assert_array_equal(read_table(Choice(path, quoted(heads))).rows, draws)

    frame = pd.read_parquet(tmp_path / "run.parquet")
    assert (frame[heads].to_numpy().tolist(), frame[key].tolist()) == (draws.tolist(), words)
    posterior, blobs = (
        xr.load_dataset(tmp_path / "run.nc", group=group).to_dataarray()
        for group in ("posterior", "blobs")
    )
    assert_array_equal(posterior.transpose("chain", "draw", ...), result.draws)
    assert blobs.values.ravel().tolist() == words
    assert_array_equal(getdist.loadMCSamples(str(tmp_path / "run"), no_cache=True).samples, draws)
    assert_array_equal(read_table(Choice(tmp_path / "run.txt")).rows, draws)
