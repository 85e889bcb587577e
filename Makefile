BIN := .venv/bin
UV := $(BIN)/uv
# Trust the system's certificates, as pip does behind a company proxy.
export UV_SYSTEM_CERTS := 1
# Without bytecode every start compiles the project again, which tests and benchmarks would time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install bench

demo: $(UV)
	$(UV) sync --locked --inexact --no-dev
	$(BIN)/runner demo

test: install
	$(BIN)/pytest -n auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every benchmark, or some: make bench BENCH="wds_resize cv_augment"
BENCH ?= $(patsubst benchmarks/%/__main__.py,%,$(wildcard benchmarks/*/__main__.py))
bench: install
	set -e; for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name; done

install: $(UV)
	$(UV) sync --locked --inexact --all-extras

$(UV):
	python3 -m venv .venv
	$(BIN)/pip install --quiet uv
