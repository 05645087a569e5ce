"""The environment variables of the processes that we start."""

from __future__ import annotations

import os
import re

_THREAD_LIMITS = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
)  # fmt: skip

_RANKS = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK")
# What a launcher tells a rank about its job. The user's own settings of MPI do not match, nor
# does the local rank, by which models choose a GPU.
_MEMBERSHIP = re.compile(
    r"PMI_|PMIX_(?!MCA_|INSTALL_)|OMPI_(?!MCA_|ALLOW_|COMM_WORLD_LOCAL_RANK)"
    r"|OMPI_MCA_(ess|orte_|pmix$|initial_wdir)"
)


def thread_limits() -> dict[str, str]:
    """One thread each, but for what the user has set. OpenMP's number stands for all libraries."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or "1"
    return {name: os.environ.get(name) or count for name in _THREAD_LIMITS}


def mpi_membership() -> list[str]:
    """A child that inherits these and starts MPI claims its parent's rank, and hangs or aborts."""
    if not any(name in os.environ for name in _RANKS):
        return []
    return list(filter(_MEMBERSHIP.match, os.environ))
