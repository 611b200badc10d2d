PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: run test end-to-end lint bounds wheel results images course bench lock

.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[dev,cluster]"
	touch $@

run: .venv/installed
	$(BIN)/gym-bandits compare scripts/experiments/bandit.toml scripts/experiments/corridor.toml

test: .venv/installed
	$(PYTEST) -m "not wheel and not end_to_end"

end-to-end: .venv/installed
	$(PYTEST) -m end_to_end

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bounds: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "not wheel"

wheel: .venv/installed
	$(BIN)/pytest -m wheel

results: .venv/installed
	$(BIN)/python -m scripts.results

images: .venv/installed
	$(BIN)/python -m scripts.images

course: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[course]"
	$(BIN)/jupyter lab --ip 127.0.0.1 --ServerApp.root_dir . --ContentsManager.preferred_dir docs/course

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[bench]"
	$(BIN)/python -m scripts.benchmarks

lock: .venv/installed
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
