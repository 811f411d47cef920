# Each target first installs what it needs into .venv. Python 3.11 or 3.12.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo lint test test-slow

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[export,dev]'
	@$(BIN)/python -c 'import cv2' || { echo "OpenCV needs libGL: apt-get install libgl1 libglib2.0-0"; exit 1; }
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

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -m slow
