PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/with-base
	mkdir -p demo
	$(BIN)/batcheval score examples/digits.csv
	$(BIN)/batcheval ingest examples/digits.csv --history demo/history.duckdb --y-score score --baseline shallow_tree
	$(BIN)/batcheval sql demo/history.duckdb 'SELECT model, rank, mcc, accuracy, accuracy_lift FROM leaderboard'
	$(BIN)/batcheval report demo/history.duckdb --baseline shallow_tree -o demo/report.html
	@echo "Open demo/report.html in a browser."

test: .venv/with-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup --durations 5

lint: .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks.run

.venv/with-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	touch $@
