PYTHON ?= python3
SCENARIO ?= quadrotor_figure8
OLDEST_PYTHON ?= 3.10
NEWEST_PYTHON ?= 3.13
BIN := .venv/bin

# With a ROS install sourced, use its rclpy. Its messages may have been built for NumPy 1, unless
# Python is too new for that. Tools that the system has get no script in .venv, hence `python -m`.
# Without one, the `ros` extra brings rclpy, on the only platform that it is built for.
ifdef ROS_DISTRO
VENV_FLAGS := --system-site-packages
PINS := 'numpy<2; python_version < "3.13"'
else
PINS := --constraint constraints.txt
ROS := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),ros$(shell echo ,))
endif
INSTALL := $(BIN)/python -m pip install --quiet $(PINS) --editable
DEVELOPMENT := '.[$(ROS)view,gym,mjcf,sweep,test,lint,docs,peers]'

KILTED := 'ros-rclpy[fastrtps]==9.1.2' ros-std-srvs==5.5.1 \
	$(patsubst %,ros-%-msgs==5.5.1,nav sensor visualization diagnostic trajectory)

# The tests, with the programs in folder $1. A shell's `&` would make them ignore Ctrl-C.
define suite
$1/robot-dynamics compile
@+$(MAKE) --no-print-directory --jobs 2 --keep-going BIN=$1 unit-tests integration-tests
endef

.PHONY: run test test-slow test-installs test-oldest test-newest unit-tests integration-tests
.PHONY: lint docs bench bench-more pins preinstall

run: .venv/runs
	$(BIN)/robot-dynamics run $(SCENARIO)

test: .venv/develops
	$(call suite,$(BIN))

test-slow: .venv/develops
	$(BIN)/python -m pytest -m slow

test-installs: test-oldest test-newest

test-oldest test-newest: test-%: .venv/%/ready
	$(call suite,.venv/$*/bin)

# An integration test has several processes of its own, so those run one at a time. They often
# wait, and the unit tests take the CPU that they leave. The browser watches a run in real time, so
# its tests need their CPU too.
INTEGRATION := test/integration test/view/test_page.py

integration-tests:
	$(BIN)/python -m pytest $(INTEGRATION) -o cache_dir=.pytest_cache/integration

unit-tests:
	nice -n 10 $(BIN)/python -m pytest $(addprefix --ignore ,$(INTEGRATION)) \
		--numprocesses logical --maxprocesses 4 --dist worksteal

lint: .venv/develops
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports
	$(BIN)/python lint/model_classes.py

docs: .venv/develops
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
	@echo "Open build/docs/index.html"

bench: .venv/develops
	$(BIN)/python benchmarks/peers.py

bench-more: .venv/develops
	$(INSTALL) '.[bench]'
	$(BIN)/python benchmarks/run.py

pins: $(BIN)/uv
	$(BIN)/uv pip compile setup.py --all-extras --universal --python-version 3.10 --quiet \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.10 or later is needed: make PYTHON=…" \
		if sys.version_info < (3, 10) else 0)'
	$(PYTHON) -m venv $(VENV_FLAGS) .venv

.venv/runs: setup.py constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; this takes about a minute."
	$(INSTALL) '.[$(ROS)view,mjcf]'
	@$(BIN)/python -m compileall -q robot_dynamics
	@touch $@

.venv/develops: setup.py constraints.txt | $(BIN)/pip
	$(INSTALL) $(DEVELOPMENT)
	@$(BIN)/python -m compileall -q robot_dynamics
	@touch $@ .venv/runs

# The same packages in a fraction of pip's time, after which pip has only to check them.
preinstall: $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv $(PINS) --editable $(DEVELOPMENT)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv

# The lowest versions that setup.py allows. Humble has no rclpy.experimental, so that is hidden.
.venv/oldest/ready: setup.py | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python '$(OLDEST_PYTHON)' $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct -e '.[ros,view,gym,mjcf,sweep]'
	$(BIN)/uv pip install --quiet --python $(@D) -e '.[test]'
	cd $(@D)/lib/python*/site-packages && \
		echo 'import sys; sys.modules["rclpy.experimental"] = None' > default_executor.pth
	@touch $@

.venv/newest/ready: setup.py | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python '$(NEWEST_PYTHON)' $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) -e '.[view,gym,mjcf,sweep,test]' $(KILTED)
	@touch $@
