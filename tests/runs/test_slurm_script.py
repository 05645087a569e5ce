"""The manual's job script, run by bash. Slurm's part is a signal and a recording `scontrol`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from runs.cases import lines, wait_for

import leapfit

MANUAL = Path(__file__).parents[2] / "docs" / "clusters.md"

RUN = """
import os, time
from runs.cases import *

def log_prob(x):
    note("calls", x)
    while len(lines(Path("calls"))) == 3:
        Path("asleep").touch()
        time.sleep(0.1)  # Python sees a signal that comes just before a sleep only at its end
    return gaussian(x)

run(log_prob, np.arange(8.0).reshape(4, 2), store="run.db", max_evals=4)
note("finished", True)
"""


def test_the_job_requeues_itself_and_then_finishes(tmp_path):
    (script,) = re.findall(r"```bash\n(#!/bin/bash.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "job.sh").write_text(script.replace("mpiexec python", f"'{sys.executable}'"))
    (tmp_path / "run.py").write_text(RUN)
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" >> requests\n')
    (tmp_path / "scontrol").chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "SLURM_JOB_ID": "7",
    }

    def start():
        # As Slurm starts a job, whatever signals an earlier test's library has left blocked here.
        command = ["env", "--default-signal", "bash", "job.sh"]
        return subprocess.Popen(command, cwd=tmp_path, env=environment)

    job = start()
    wait_for(lambda: (tmp_path / "asleep").exists() or job.poll() is not None)
    job.send_signal(signal.SIGUSR1)
    job.wait(60)
    assert (lines(tmp_path / "requests"), lines(tmp_path / "finished")) == (["requeue 7"], [])

    assert start().wait(300) == 0
    assert (lines(tmp_path / "requests"), lines(tmp_path / "finished")) == (["requeue 7"], ["True"])
    # Three calls are outside the store: the one that was cut off, and a check of each stored one.
    assert leapfit.load(tmp_path / "run.db").n_evals == len(lines(tmp_path / "calls")) - 3


def test_without_requeueing_the_job_submits_the_user_s_file_and_not_the_spool_s(tmp_path):
    manual = MANUAL.read_text()
    (script,) = re.findall(r"```bash\n(#!/bin/bash.*?)```", manual, re.DOTALL)
    (line,) = re.findall(r"replace the `scontrol` line with `(.*?)`", manual)
    script = re.sub(r"scontrol .*", line, script)
    (tmp_path / "spool").mkdir()
    for name, text in {
        "job.sh": script,
        "spool/slurm_script": script,
        "mpiexec": "#!/bin/sh\nsleep 0.5\nkill -USR1 $PPID\nexec sleep 600\n",
        "sbatch": '#!/bin/sh\nrealpath "$1" > submitted\n',
    }.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run([tmp_path / "spool/slurm_script"], cwd=tmp_path, env=environment, timeout=60)
    assert lines(tmp_path / "submitted") == [str(tmp_path / "job.sh")]
