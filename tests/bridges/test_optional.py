"""The hosts are extras, and cost nothing to those who do not use them."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bridges.known import QUICK

from leapfit.bridges._shared import run

HOSTS = ["cobaya", "bilby", "pypesto", "pints", "lmfit"]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("host", HOSTS)
def test_a_missing_host_names_its_extra(host):
    ran = python(f"import sys; sys.modules[{host!r}] = None; import leapfit.bridges.{host}")
    assert f"ImportError: This bridge needs {host}" in ran.stderr
    assert f"with its extra [{host}]" in ran.stderr


def test_importing_leapfit_loads_no_host():
    ran = python("import sys, leapfit; leapfit.get_cobaya_class; print(*sys.modules)")
    assert "leapfit.bridges" in ran.stdout.split()
    assert not {*HOSTS, "jax"} & set(ran.stdout.split())


def test_threads_do_not_mix_up_a_models_state():
    state = {}

    def log_prob(x):
        state["x"] = x
        time.sleep(1e-4)  # lets another thread in
        return -0.5 * state["x"] @ state["x"]

    with ThreadPoolExecutor(4) as pool:
        result = run(log_prob, [1.0, 1.0], pool=pool, workers=4, **QUICK)
    np.testing.assert_allclose(result.log_prob, -0.5 * (result.draws**2).sum(-1))
