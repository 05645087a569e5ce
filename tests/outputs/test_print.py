"""Pictures for a paper: overlaid runs, and any width."""

import itertools

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from matplotlib.path import Path
from numpy.testing import assert_allclose
from outputs.cases import correlated, make_result

import leapfit

NAMES = "k", "ob", "V", "s8", "t0", "amplitude", "tau", "M", "H0", "offset_b"
LABELS = {"k": "$k_e$ [1/h]", "ob": r"$\Omega_b h^2$", "M": r"$\log_{10} M/M_\odot$"}
CENTRES = np.array([0.3, 0.0224, 41, 0.81, 2459.5, 2e-8, 0, 14, 67, -5000])
SCALES = np.array([0.02, 1e-4, 3, 0.01, 0.003, 1e-9, 1, 0.2, 1, 300])


def awkward(dim, shift=0):
    result = make_result(NAMES[:dim], move=lambda x: CENTRES[:dim] + SCALES[:dim] * (x + shift))
    return result.relabel({name: LABELS.get(name) for name in NAMES[:dim]})


def faults(figure):
    """The words that leave the figure, or overlap other words or another panel."""
    figure.canvas.draw()
    boxes = [(legend.get_window_extent(), "legend", None) for legend in figure.legends]
    for axes in figure.axes:
        texts = [axes.xaxis.label, axes.yaxis.label, axes.title, *axes.texts]
        for k, axis in enumerate([axes.xaxis, axes.yaxis]):
            low, high = axis.get_view_interval()
            texts += [t for t in axis.get_ticklabels() if low <= t.get_position()[k] <= high]
        texts = [text for text in texts if text.get_text() and axes.axison]
        assert all(text.get_fontsize() >= 5.5 for text in texts)
        # The upright boxes of slanted words overlap, though the words do not.
        boxes += [
            (t.get_window_extent().shrunk(0.98, 0.98), t.get_text(), t.get_rotation() == 45)
            for t in texts
        ]
    found = [word for box, word, _ in boxes if figure.bbox.count_contains(box.corners()) < 4]
    found += [word for box, word, _ in boxes for axes in figure.axes if box.overlaps(axes.bbox)]
    pairs = itertools.combinations(boxes, 2)
    return found + [(a[1], b[1]) for a, b in pairs if a[0].overlaps(b[0]) and not (a[2] and b[2])]


@pytest.mark.parametrize(("dim", "size"), [(1, 3.4), (2, 3.4), (4, 3.4), (10, 3.4), (10, None)])
def test_nothing_in_a_corner_plot_overlaps_or_is_clipped(dim, size):
    runs = {r"$\Lambda$CDM": awkward(dim), "with curvature": awkward(dim, 1)}
    figure = leapfit.plot_corner(runs, truths={"k": 0.3}, size=size)
    assert size in (None, figure.get_figwidth())
    assert faults(figure) == []


@pytest.mark.parametrize("plot", ["traces", "ess", "failures"])
def test_other_pictures_fit_a_column(plot):
    figure = getattr(awkward(2), f"plot_{plot}")(size=3.4)
    assert figure.get_figwidth() == 3.4
    assert faults(figure) == []


def test_a_plot_that_is_merely_shrunk_has_faults():
    figure = awkward(3).plot_corner()
    figure.set_size_inches(2, 2)
    assert faults(figure)


def test_a_pdf_has_no_type_3_font(tmp_path):
    figure = awkward(2).plot_corner(size=3.4)
    figure.savefig(tmp_path / "ours.pdf")
    figure.canvas.print_figure(tmp_path / "usual.pdf")
    assert b"/Type3" not in (tmp_path / "ours.pdf").read_bytes()
    assert b"/Type3" in (tmp_path / "usual.pdf").read_bytes()


def test_runs_are_matched_by_name_and_keep_their_colours_levels_and_intervals():
    wide = make_result(("a", "b", "c"), length=1000)
    narrow = make_result(("b", "a"), length=1000, move=lambda x: [3, -2] + x / 50)
    figure = leapfit.plot_corner(
        {"_wide": wide, "narrow": narrow}, levels=0.5, colors=["navy", "gold"], interval=0.9,
        truths={"b": 1.5},
    )  # fmt: skip
    first, pair, _ = figure.axes
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == ["_wide", "narrow", "true values"]
    assert pair.lines[-1].get_ydata()[0] == 1.5
    fresh = np.random.default_rng(1).multivariate_normal([0, 0], correlated(2), 5000)
    filled = [each for each in pair.collections if isinstance(each, ContourSet) and each.filled]
    truths = (wide, "navy", fresh), (narrow, "gold", [-2, 3] + fresh / 50)
    for (run, colour, points), bar, band in zip(truths, first.lines[:4:2], filled, strict=True):
        assert_allclose(bar.get_xdata(), run.table(0.9).loc["a", ["low", "high"]].tolist())
        assert_allclose(band.get_facecolor()[0][:3], to_rgb(colour))
        held = Path(max(band.allsegs[0], key=len)).contains_points(points).mean()
        assert held == pytest.approx(0.5, abs=0.04)
    assert len(leapfit.plot_corner(wide, narrow, names=["a", "c"]).axes) == 3


def test_a_run_that_is_not_converged_is_marked():
    with pytest.warns(leapfit.LeapfitWarning, match="run 2 is NOT converged"):
        figure = leapfit.plot_corner(make_result(), make_result(length=20))
    assert figure.legends[0].get_texts()[1].get_text() == "run 2, NOT converged"


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("pq", {}, "no parameter in common: run 1 has a, b; run 2 has p, q"),
        ("ab", {"truths": {"bb": 1}}, "nearest name is 'b'"),
        ("ab", {"truths": {"b": "one"}}, "Give numbers"),
        ("ab", {"levels": [68, 95]}, "share between 0 and 1"),
        ("ab", {"colors": "red"}, "1 colours for 2 runs"),
        ("ab", {"colors": ["red", "blu"]}, "'blu' is no colour"),
        ("ab", {"size": 300}, "width in inches"),
        ("ab", {"size": 2, "names": ["a", "b"] * 8}, "cannot be read at 2 inches"),
    ],
)
def test_a_slip_names_its_cause(names, options, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.plot_corner(make_result(), make_result(tuple(names)), **options)
