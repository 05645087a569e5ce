"""One process that holds the black box, and can be ended whatever the model is doing."""

from __future__ import annotations

import contextlib
import faulthandler
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import uuid
from multiprocessing.connection import Connection
from pathlib import Path

from loky.backend import get_context

from ..core.errors import ModelError
from . import jax_settings, umbridge
from .command import FOLDER_PREFIX
from .environment import mpi_membership, thread_limits
from .processes import kill_family
from .shipping import pack_answers, unpack

STARTED, READY, READY_WITH_SERVER = "started", "ready", "ready, and calls a server"

_STARTING = threading.Lock()


class Worker:
    """The sampler's end of a worker.

    The worker says STARTED, is sent JAX's settings and the packed black box, and says READY. From
    then on it answers each list of requests with a list of answers. It may send a `ModelError` in
    place of either.

    This is a bare loky process, which needs no `__main__` guard. An executor around it would add
    threads and semaphores that outlive a kill, and would restart a model that caches much.
    """

    def __init__(self) -> None:
        context = get_context("loky")
        self.line, far_line = context.Pipe()
        far_lifeline, self._lifeline = context.Pipe(duplex=False)
        self._stacks, far_stacks = context.Pipe(duplex=False)
        self._folder_prefix = f"leapfit-{uuid.uuid4().hex[:12]}-"
        far_ends = far_line, far_lifeline, far_stacks
        environment = thread_limits() | {FOLDER_PREFIX: self._folder_prefix}
        self.process = context.Process(target=_serve, args=far_ends, env=environment, daemon=True)
        # A pool's processes are daemons, which may have no children lest they orphan them.
        # The lifeline rules that out.
        this = multiprocessing.current_process()
        with _STARTING:
            was_daemon, this.daemon = this.daemon, False
            try:
                self.process.start()
            finally:
                this.daemon = was_daemon
        for end in far_ends:
            end.close()

    def stack(self) -> str:
        """The lines of Python at which the model hangs, or at which it crashed."""
        if sys.platform == "win32":  # has no such signal, and its pipes are not files
            return ""
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGUSR2)
        text, patience = b"", 0.2
        while self._stacks.poll(patience) and (more := os.read(self._stacks.fileno(), 2**16)):
            text, patience = text + more, 0.005
        # What follows the first frame in this folder is leapfit's own.
        return text.decode(errors="replace").split(f'  File "{Path(__file__).parent}')[0]

    def kill(self) -> None:
        """End the worker and all that it started, and remove its commands' folders."""
        if self.process.is_alive():
            kill_family(self.process.pid)
        _kill_group(self.process.pid)
        self.process.join()
        for end in self.line, self._lifeline, self._stacks:
            end.close()
        for folder in Path(tempfile.gettempdir()).glob(f"{self._folder_prefix}*"):
            shutil.rmtree(folder, ignore_errors=True)


def _serve(line: Connection, lifeline: Connection, stacks: Connection) -> None:
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sampler
    else:
        os.setsid()  # as above; and one signal can now end all that the model starts
        faulthandler.enable(stacks.fileno(), all_threads=False)
        faulthandler.register(signal.SIGUSR2, stacks.fileno(), all_threads=False)
    _die_with_sampler(lifeline)
    multiprocessing.current_process().daemon = False  # the model may have children
    for name in mpi_membership():
        del os.environ[name]
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            line.send(STARTED)
            with jax_settings.applied(line.recv()):
                box = unpack(line.recv_bytes())
                line.send(READY_WITH_SERVER if umbridge.clients else READY)
                while True:
                    answers = list(box.answers(line.recv()))
                    sys.stdout.flush()
                    line.send_bytes(pack_answers(answers))
        except ModelError as error:
            line.send(error)


def _die_with_sampler(lifeline: Connection) -> None:
    """Nothing is ever sent on the lifeline: it closes when the sampler ends, even by SIGKILL."""
    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal, so this works while compiled code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)
        _kill_group(os.getpid())
        kill_family(os.getpid())

    threading.Thread(target=watch, daemon=True).start()


def _kill_group(leader: int) -> None:
    """This also reaches the processes whose parents have gone."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
