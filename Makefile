# Everything is fetched into .venv/ and .tools/; `make clean` removes both.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

DEMO_TOOLS = prometheus rclone fuse
TEST_TOOLS = $(DEMO_TOOLS) alertmanager chromium rclone-current compose node victoria-metrics \
	podman docker-client bwa samtools apptainer azurite maven nextflow nextflow-old nextflow-parser
GRAFANA_LIBRARIES = tests/grafana/node_modules/.installed

# These run in the test's own process, and need no other program.
QUICK_TESTS = tests/test_settings.py tests/identity tests/comparing/test_statistics.py \
	$(addprefix tests/importing/test_,$(addsuffix .py,shapes ordinary_files outcomes properties slurm_extracts)) \
	$(addprefix tests/export/test_,typed_tables.py sources_after_tables.py) tests/ledger/test_released.py

.PHONY: demo check test lint test-tools dashboards docs bench faults clean

demo: .venv/.runtime
	@$(PYTHON) scripts/tools.py $(DEMO_TOOLS)
	.venv/bin/datapilot demo --data-dir .demo $(DEMO_FLAGS)

check: lint
	.venv/bin/pytest --quiet --numprocesses 2 $(QUICK_TESTS)

test: lint test-tools
	.venv/bin/pytest --numprocesses 3 --dist loadfile $(PYTEST_FLAGS)

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/mkdocs build --strict

test-tools: .venv/.dev
	@$(PYTHON) scripts/tools.py $(TEST_TOOLS)
	@$(PYTHON) scripts/slurm_tools.py
	@$(MAKE) --no-print-directory $(GRAFANA_LIBRARIES)

dashboards: .venv/.dev
	.venv/bin/python -m grafana.generator

# Writes the generated pages, and builds the manual into build/manual/.
docs: .venv/.dev
	.venv/bin/python scripts/command_reference.py
	.venv/bin/python scripts/metric_reference.py
	.venv/bin/mkdocs build --strict

bench: test-tools
	@$(PYTHON) scripts/tools.py pushgateway time
	.venv/bin/python -m benchmarks $(BENCHMARKS)

faults: test-tools
	FAULT_KILLS=200 .venv/bin/pytest --timeout 1800 tests/faults

clean:
	rm -rf .venv .tools .demo tests/grafana/node_modules

.venv/pyvenv.cfg:
	@$(PYTHON) scripts/tools.py venv

.venv/.runtime: pyproject.toml $(wildcard exporter/bin/*) | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable .
	@.venv/bin/python -m compileall -q exporter
	@touch $@

.venv/.dev: pyproject.toml $(wildcard exporter/bin/*) | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime

# Without npm the dashboard tests skip, or in CI fail.
$(GRAFANA_LIBRARIES): tests/grafana/package.json
	@if command -v npm >/dev/null; then \
		echo "tools: installing Grafana's libraries under $(@D)" >&2; \
		npm install --prefix tests/grafana --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
		&& touch $@; \
	fi
