# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# The tests mostly wait for their Slurm clusters, so they run side by side.
TEST_FLAGS ?= --numprocesses 3 --dist loadfile

.PHONY: demo kernels test lint bench docker-cluster docker-stop

demo: .venv/.product
	$(BIN)/slurm-advisor dry-run --demo

kernels: .venv/.product
	$(BIN)/slurm-advisor compile

test: .venv/.tools
	$(BIN)/python -m pytest $(TEST_FLAGS)

bench: .venv/.tools kernels
	$(BIN)/python -m compileall -q slurm_advisor  # as an installation has it
	$(BIN)/python -m benchmarks.commands $(BENCH_ONLY)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The image takes the checkout's kernels where they fit, and else compiles its own.
# So it is no fault if compile refuses this folder, as one that others can write.
docker-cluster:
	@deploy/docker/cluster check
	@$(MAKE) --silent .venv/.product
	@test -d slurm_advisor/compiled/kernels || $(BIN)/slurm-advisor compile || true
	@deploy/docker/cluster start

docker-stop:
	@deploy/docker/cluster stop

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.tools: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product
