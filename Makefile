PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A third worker fills the time that the others spend waiting for disks, servers and timeouts.
TWO_CORES := -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-floors lint docs tutorials papers bench

demo: $(VENV)/has-demo
	$(BIN)/python examples/lynx_and_hare.py demo-output

# Hundreds of processes import the source, and where Python keeps no bytecode, each would compile it.
test: $(VENV)/has-test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest $(TWO_CORES) -q -rfEs

# With the oldest release that pyproject.toml allows of each library but mpi4py, which has no wheel.
# The tests' own tools have no floors, so they are added afterwards.
FLOORS := $(VENV)-floors
test-floors: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--editable ".[arviz,getdist,sklearn,dask]"
	$(BIN)/uv pip freeze --quiet --python $(FLOORS) --exclude-editable > $(FLOORS)/floors.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) -c $(FLOORS)/floors.txt --editable ".[test]"
	$(FLOORS)/bin/python -m pytest -q $(or $(TESTS),$(TWO_CORES))

lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site

# Runs the pages that show printed output, and writes that output and their pictures into docs/.
tutorials: $(VENV)/has-test
	$(BIN)/python tests/manual/pages.py $(PAGES)

papers: $(VENV)/has-papers
	$(BIN)/python -m benchmarks.papers

# One thread each, so that no library is timed for threads that only spin.
bench: export OMP_NUM_THREADS = 1
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.peers.sampling
	$(BIN)/python -m benchmarks.peers.simulators
	$(BIN)/python -m benchmarks.peers.fitting
	$(BIN)/python -m benchmarks.peers.synthetic

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
