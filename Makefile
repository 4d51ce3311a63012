PYTHON ?= python3
SCENARIO ?= quadrotor_figure8
BIN := .venv/bin

# With a ROS install sourced, use its rclpy, and the NumPy 1 that its messages were built for.
# Without one, the `ros` extra brings rclpy, on the only platform that it is built for.
ifdef ROS_DISTRO
VENV_FLAGS := --system-site-packages
PINS := 'numpy<2'
else
PINS := --constraint constraints.txt
ROS := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),ros$(shell echo ,))
endif
INSTALL := $(BIN)/python -m pip install --quiet $(PINS) --editable

.PHONY: run test test-slow lint bench pins

run: .venv/runs
	$(BIN)/robot-dynamics run $(SCENARIO)

# An integration test has several processes of its own, so those run one at a time.
test: .venv/develops
	$(BIN)/robot-dynamics compile
	$(BIN)/pytest --ignore test/integration --numprocesses logical --maxprocesses 4 --dist worksteal
	$(BIN)/pytest test/integration

test-slow: .venv/develops
	$(BIN)/pytest -m slow

lint: .venv/develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/develops
	$(INSTALL) '.[bench]'
	$(BIN)/python benchmarks/run.py

pins: .venv/develops
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile setup.py --all-extras --universal --python-version 3.10 --quiet \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.10 or later is needed: make PYTHON=…" \
		if sys.version_info < (3, 10) else 0)'
	$(PYTHON) -m venv $(VENV_FLAGS) .venv

.venv/runs: setup.py constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; this takes about a minute."
	$(INSTALL) '.[$(ROS)view]'
	@$(BIN)/python -m compileall -q robot_dynamics
	@touch $@

.venv/develops: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$(ROS)view,gym,sweep,test,lint,peers]'
	@$(BIN)/python -m compileall -q robot_dynamics
	@touch $@ .venv/runs
