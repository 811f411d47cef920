# Each target first installs what it needs into .venv. Python 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# The oldest robot that is supported has an environment of its own, without torch.
ROBOT_PYTHON ?= python3.10
ROBOT := .venv-robot
# test_decoding.py makes its inputs with the training code.
ROBOT_TESTS := tests/ros tests/runtime tests/geometry tests/jobs tests/cli/test_hand_eye.py tests/cli/test_streams.py \
	--ignore tests/runtime/test_decoding.py
# The node's tests publish targets, which must reach no real robot.
ISOLATED := FASTRTPS_DEFAULT_PROFILES_FILE="$(CURDIR)/tools/fastdds.xml" \
	unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' isolated

.PHONY: install benchmark-ros demo lint test test-robot test-smoke test-slow

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[export,dev]'
	@$(BIN)/python -c 'import cv2' || { echo "OpenCV needs libGL: apt-get install libgl1 libglib2.0-0"; exit 1; }
	touch $@

$(ROBOT)/installed: requirements-oldest.txt requirements-robot.txt tools/install_robot.sh
	$(ROBOT_PYTHON) -m venv --clear $(ROBOT)
	$(ROBOT)/bin/python -m pip install --quiet --requirement requirements-oldest.txt
	PIP_QUIET=1 PYTHON=$(ROBOT)/bin/python tools/install_robot.sh
	touch $@

demo: $(INSTALLED)
	$(BIN)/mmagri demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -q

test-robot: $(ROBOT)/installed
	$(ISOLATED) $(ROBOT)/bin/python -m pytest -q $(ROBOT_TESTS)

benchmark-ros: $(ROBOT)/installed
	PYTHONPATH=. $(ISOLATED) $(ROBOT)/bin/python benchmarks/ros_node.py "$(MODEL)"

test-smoke: $(INSTALLED) $(ROBOT)/installed
	$(BIN)/pytest -q -m smoke

test-slow: $(INSTALLED) $(ROBOT)/installed
	$(BIN)/pytest -q -m slow
