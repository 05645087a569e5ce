"""Repeat the experiments of both sources, and write their tables and pictures into the docs.

python -m benchmarks.papers [--full] [PART ...]
"""

import argparse
import importlib

PARTS = ["notebook", "kernel_hmc", "noisy", "bce_plane", "open_problem"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--full", action="store_true", help="the BCE paper's Figure 2 at full size")
options = parser.parse_args()
for part in options.parts or PARTS:
    settings = {"full": options.full} if part == "bce_plane" else {}
    importlib.import_module(f".{part}", __package__).main(**settings)
