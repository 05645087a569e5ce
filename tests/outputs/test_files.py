"""What is written replaces only its own kind, says how far it can be trusted, and leaks nothing."""

import shutil
from pathlib import Path

import getdist
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from outputs.cases import make_result

import leapfit
from leapfit.cli.app import main
from leapfit.core.privacy import shareable

DATA = Path(__file__).parents[1] / "data"
TABLE = pd.DataFrame({"time": [0, 1], "level": [0.5, 0.7]})


@pytest.fixture(scope="module")
def writers():
    result, density = (
        make_result(("a",), surrogate=False),
        leapfit.load(DATA / "model-v2.safetensors"),
    )
    exports = dict.fromkeys([".csv", ".tsv", ".parquet", ".nc", ".txt"], result.export)
    return exports | {".html": make_result(length=0).report, ".safetensors": density.save}


USERS = {
    ".csv": TABLE.to_csv,
    ".tsv": lambda path: TABLE.to_csv(path, sep="\t"),
    ".parquet": TABLE.to_parquet,
    ".nc": lambda path: xr.Dataset(TABLE).to_netcdf(path, group="posterior", engine="h5netcdf"),
    ".txt": lambda path: path.write_text("#   weight   minuslogpost   a\n1 2 3\n"),
    ".html": lambda path: TABLE.to_html(path),
    ".safetensors": TABLE.to_csv,
}


@pytest.mark.parametrize("suffix", USERS)
def test_only_our_own_files_are_replaced_unasked(writers, tmp_path, suffix):
    write, path = writers[suffix], tmp_path / f"data{suffix}"
    USERS[suffix](path)
    before = path.read_bytes()
    with pytest.raises(leapfit.FileError, match="overwrite=True"):
        write(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
    write(path, overwrite=True)
    assert path.read_bytes() != before
    write(path)
    path.write_bytes(b"")  # as a temporary file is made
    write(path, overwrite=suffix == ".txt")


@pytest.mark.parametrize("suffix", USERS)
def test_a_store_is_never_replaced(writers, tmp_path, suffix):
    path = shutil.copy(DATA / "store-v2.db", tmp_path / f"run{suffix}")
    with pytest.raises(leapfit.FileError, match="calls of a run"):
        writers[suffix](path, overwrite=True)
    assert leapfit.load(path).n_evals == 169


def test_the_command_does_not_force_its_way_over_a_store(tmp_path, capsys):
    store = shutil.copy(DATA / "store-v2.db", tmp_path)
    TABLE.to_csv(tmp_path / "table.csv")
    for output in store, f"{store}-journal":
        assert main(["fit", str(tmp_path / "table.csv"), "-o", output, "--force"]) == 1
        assert "calls of a run" in capsys.readouterr().err


def test_the_files_beside_a_getdist_chain_are_spared(writers, tmp_path):
    (tmp_path / "run.paramnames").write_text("mine")
    with pytest.raises(leapfit.FileError, match=r"run\.paramnames exists"):
        writers[".txt"](tmp_path / "run.txt")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.filterwarnings("ignore::leapfit.NotConvergedWarning")
@pytest.mark.parametrize("converged", [True, False])
@pytest.mark.parametrize("exact", [True, False])
def test_every_export_is_marked(tmp_path, converged, exact):
    result = make_result(report={"exact": exact, "doubts": () if converged else ("No.",)})
    for suffix in ".csv", ".tsv", ".parquet", ".nc", ".txt":
        result.export(tmp_path / f"a{suffix}")
    marks = ["unconverged"] * (not converged) + ["approximate"] * (not exact)
    parquet = pd.read_parquet(tmp_path / "a.parquet")
    for table in pd.read_csv(tmp_path / "a.csv"), pd.read_table(tmp_path / "a.tsv"), parquet:
        assert list(table) == ["chain", "draw", "a", "b", "log_prob", *marks]
    netcdf = xr.load_dataset(tmp_path / "a.nc", group="posterior")
    for made in result.to_dataframe(), result.table(), result.to_xarray(), parquet, netcdf:
        assert (made.attrs["converged"], made.attrs["exact"]) == (converged, exact)
    for text in (tmp_path / "a.txt").read_text()[:200], result.to_getdist().label or "":
        assert ("not converged" in text.lower()) != converged
        assert ("approximate" in text.lower()) != exact
    chain = getdist.loadMCSamples(str(tmp_path / "a"), no_cache=True)
    np.testing.assert_array_equal(chain.samples, result.draws.reshape(-1, 2))


def test_unconverged_draws_are_exported_with_a_warning(tmp_path):
    result = make_result(report={"doubts": ("It is stuck.",)})
    for export in result.to_dataframe, result.to_arviz, lambda: result.export(tmp_path / "a.csv"):
        with pytest.warns(leapfit.NotConvergedWarning, match="It is stuck"):
            export()


def test_a_density_keeps_the_marks_of_its_run(tmp_path):
    result = make_result(("a",), report={"exact": False, "doubts": ("No.",)})
    with pytest.warns(leapfit.NotConvergedWarning):
        result.density(effort=0.05, progress=False).save(tmp_path / "density")
    density = leapfit.load(tmp_path / "density").marginal(["a"])
    assert (density.converged, density.exact) == (False, False)
    for text in repr(density), density._repr_html_():
        assert "NOT converged and APPROXIMATE" in text
    assert leapfit.load(DATA / "model-v1.safetensors").converged


@pytest.mark.parametrize("as_program", [True, False])
def test_stores_and_reports_hold_no_absolute_path(tmp_path, monkeypatch, as_program):
    (folder := tmp_path / "Private Project").mkdir()
    monkeypatch.chdir(folder)
    (folder / "model.sh").write_text('echo "$0: cannot read $PWD/mesh.dat" >&2; exit 1')

    def log_prob(x):
        return np.loadtxt(folder / "mesh.dat")

    model = leapfit.Command(["sh", folder / "model.sh"]) if as_program else log_prob
    with pytest.raises(leapfit.ModelError, match="Private Project") as caught:
        leapfit.sample(model, [0.0], store="run.db", progress=False)
    caught.value.result.report("run.html")
    assert main(["export", "run.db", "--calls", "-o", "calls.csv"]) == 0
    for name in "run.db", "run.html", "calls.csv":
        content = Path(name).read_bytes().decode(errors="replace")
        assert "mesh.dat" in content
        for part in "Private", "Project", tmp_path.parent, Path(__file__).parent, np.__path__[0]:
            assert str(part) not in content


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/srv/a b/fit.py", line 3', 'File ".../fit.py", line 3'),
        ("/opt/x/site-packages/scipy/ode.py:7: stiff", ".../scipy/ode.py:7: stiff"),
        (r"no 'C:\Users\Ann Lee\in.dat'", "no '.../in.dat'"),
        ("at https://u:p@host/t0ken?k=v, twice", "at <address>, twice"),
        ("with url: /v1/Evaluate?key=abc failed", "with url: .../Evaluate failed"),
        ("3 kg/m/s, a /b, (x+1)/y/z, ./in/a.dat and 1/2/2020", None),
    ],
)
def test_what_is_cut_from_a_message(text, expected):
    assert shareable(text) == (expected or text)
