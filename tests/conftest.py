import gc
import os
import platform
import signal
import subprocess
import sys
import tempfile

import pytest

# Most of the suite's time is compilation, so its processes share what they compile.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="leapfit-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")  # each worker has one core
# A run's last bits decide where its next calls go. So a seed gives the same run on another machine
# only if both use the same instructions, and these are the widest that all current x86-64 have.
if platform.machine() == "x86_64":
    os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
    os.environ.setdefault("NPY_ENABLE_CPU_FEATURES", "X86_V3")
os.environ.setdefault("MPLBACKEND", "agg")
gc.set_threshold(50_000)  # with so many libraries loaded, each full collection is slow
# A shell starts a background job with Ctrl-C ignored, and the tests that send it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)

# mpi4py installs without an MPI library, and Cobaya then fails unless it is told to do without.
_LOAD_MPI = "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI"
_HAS_MPI = not subprocess.run([sys.executable, "-c", _LOAD_MPI], capture_output=True).returncode
if not _HAS_MPI:
    os.environ["COBAYA_NOMPI"] = "1"


# Whole files go to the workers in this order. With the slow ones first, no core idles at the end.
_SLOW_FOLDERS = ["sampler", "simulator", "manual", "fit", "kernel", "priors", "bridges"]


def pytest_collection_modifyitems(items):
    ranks = {folder: i for i, folder in enumerate(_SLOW_FOLDERS)}
    ranks |= {"test_density.py": -1}  # it fits the models that other files share
    items.sort(key=lambda item: ranks.get(item.path.name, ranks.get(item.path.parent.name, 99)))


@pytest.fixture
def mpi_library():
    if not _HAS_MPI:
        pytest.skip("needs an MPI library")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so a skip there would hide a gap."""
    report = yield
    if (
        report.skipped
        and os.environ.get("LEAPFIT_SKIP_NOTHING")
        and not hasattr(report, "wasxfail")
    ):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}. Add it to .ci/run."
    return report
