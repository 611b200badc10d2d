PYTHON ?= python3
BIN := .venv/bin
START := initial_policy=[0.95,0.05]

.PHONY: run test lint bounds wheel bench lock

.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[dev,cluster]"
	touch $@

run: .venv/installed
	$(BIN)/gym-bandits compare --env KArmed-v0 mean=4 --runs 10 --steps 1000 --points 50 \
		--agent gradient-bandit runs=2000 label="gradient bandit" \
		--agent gradient-bandit baseline=none runs=2000 label="gradient bandit, no baseline" \
		--agent ppo --agent a2c --agent dqn
	$(BIN)/gym-bandits compare --env ShortCorridor-v0 --runs 6 --steps 5000 --points 100 \
		--agent reinforce '$(START)' --agent ppo '$(START)' --agent a2c '$(START)'
	@echo "To see both in TensorBoard: $(BIN)/tensorboard --logdir runs"

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not wheel"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bounds: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

wheel: .venv/installed
	$(BIN)/pytest -m wheel

bench: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[bench]"
	$(BIN)/python -m scripts.benchmarks

lock: .venv/installed
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
