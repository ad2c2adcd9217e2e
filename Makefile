PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --compile-bytecode

# Where this is set, as in many containers, every process that a test starts compiles our source afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint validate bench example docs pins

demo: .venv/monitor.installed
	$(BIN)/twin demo

# Many tests wait for servers, so a third worker keeps two cores busy.
test: .venv/everything.installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/everything.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: .venv/everything.installed
	$(BIN)/python -m benchmarks validation $(TOPICS)

bench: .venv/everything.installed
	$(BIN)/python -m benchmarks speed $(TOPICS)

example: .venv/everything.installed
	$(BIN)/python -m benchmarks.rebuild_example $(TOPICS)

docs: .venv/monitor.installed
	$(BIN)/python -m testbed.manual_tables

# Each Python has its own OpenSeesPy, which pyproject.toml pins.
pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --python-version 3.11 --all-extras --no-header --no-annotate \
		--no-emit-package openseespy --no-emit-package openseespylinux pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/monitor.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/everything.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[train,fem,kafka,influx,grafana,dev]"
	touch $@ .venv/monitor.installed
