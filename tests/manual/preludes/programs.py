import shutil
import subprocess
from pathlib import Path

import pytest
from runs.cases import lacks

if lacks("gfortran"):
    pytest.skip("needs gfortran")
example = Path(__file__).parents[3] / "examples" / "fortran_river"
shutil.copy(example / "RIVER.IN.tpl", ".")
subprocess.run(["gfortran", example / "river.f", "-o", "river"], check=True)
