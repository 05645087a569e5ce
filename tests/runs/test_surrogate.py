import numpy as np
import pytest
from matplotlib import pyplot
from runs.cases import run

import leapfit


def plotted(result):
    """The true and the learned log-densities of the draws."""
    figure = result.plot_surrogate()
    pyplot.close(figure)
    return figure.axes[0].lines[1].get_data()


def test_a_run_shows_the_surrogate_that_it_learned():
    # For fewer draws, warm-up may find that no fit repays its calls.
    true, learned = plotted(run(ess=3000))
    np.testing.assert_allclose(true, learned, atol=0.3)
    assert np.ptp(true) > 3  # so a flat surrogate would fail


@pytest.mark.parametrize("read", [leapfit.load, lambda path: run(store=path)])
def test_a_finished_store_shows_the_same_surrogate(unbroken, finished, read):
    np.testing.assert_array_equal(plotted(read(finished)), plotted(unbroken))
