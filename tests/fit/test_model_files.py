import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import leapfit

pytestmark = pytest.mark.usefixtures("_unoptimised")

KEPT = Path(__file__).parents[1] / "data" / "model-v1.safetensors"


def test_version_1_still_reads():
    """The file holds every kind of part; the JSON has what it gave when it was written."""
    kept = json.loads(KEPT.with_suffix(".json").read_text())
    np.testing.assert_allclose(leapfit.load(KEPT).log_pdf(kept["points"]), kept["log_pdf"], 1e-9)


def test_version_2_still_reads():
    """A conditional with text and whole numbers, which holds every kind that version 2 added."""
    path = KEPT.with_name("model-v2.safetensors")
    model, kept = leapfit.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.categories == {"site": ("north", "south")}
    for method in "log_pdf", "tail_probability":
        np.testing.assert_allclose(getattr(model, method)(kept["points"]), kept[method], 1e-9)


def test_version_3_still_reads():
    """With text, a point mass, dates and rules, which hold every kind that version 3 added."""
    path = KEPT.with_name("model-v3.safetensors")
    model, kept = leapfit.load(path), json.loads(path.with_suffix(".json").read_text())
    assert list(model.rules) == kept["rules"]
    for method in "log_pdf", "tail_probability":
        np.testing.assert_allclose(getattr(model, method)(kept["points"]), kept[method], 1e-9)


def test_damage_is_caught(tmp_path):
    data, path, rng = KEPT.read_bytes(), tmp_path / "model", np.random.default_rng(0)
    flipped = [
        data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in rng.integers(len(data), size=200)
    ]
    other = safetensors.numpy.save({"weights": np.zeros(3)})
    for broken in [b"", b"a,b\n1,2\n", data[: len(data) // 2], data[:-1], other, *flipped]:
        path.write_bytes(broken)
        with pytest.raises(leapfit.FileError, match="damaged"):
            leapfit.Density.load(path)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with safetensors.safe_open(KEPT, "numpy") as file:
        metadata = file.metadata() | {"version": "4"}
    safetensors.numpy.save_file(safetensors.numpy.load_file(KEPT), tmp_path / "model", metadata)
    with pytest.raises(leapfit.FileError, match=r"format 4.*Upgrade"):
        leapfit.load(tmp_path / "model")


def test_missing_places_are_named(tmp_path):
    with pytest.raises(leapfit.FileError, match="no file"):
        leapfit.Density.load(tmp_path / "absent")
    with pytest.raises(leapfit.FileError, match="Cannot write"):
        leapfit.load(KEPT).save(tmp_path / "absent" / "model")
