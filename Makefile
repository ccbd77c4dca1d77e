VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed
IS_THAT_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2> /dev/null

.PHONY: setup demo test lint

setup: $(INSTALLED)

$(INSTALLED): .python-version pyproject.toml setup.py $(wildcard mmseg_crops/upstream/*_import_hook.*)
	@test -e .venv || $(PYTHON) $(IS_THAT_VERSION) || { echo "Python $(VERSION) is needed, and $(PYTHON) is not it." \
		"Get it with 'uv python install $(VERSION)' or from python.org, or name it: make PYTHON=PATH"; exit 1; }
	test -e .venv || $(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
	@$(BIN)/python $(IS_THAT_VERSION) || { echo ".venv is not of Python $(VERSION). Delete or rename it, and run make again."; exit 1; }
	$(BIN)/python -m pip install -e ".[dev]"
	@# OpenCV's usual build needs libGL, which slim servers lack. Its headless build does not.
	@$(BIN)/python -c "import cv2" 2> /dev/null || $(BIN)/python -m pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: setup
	$(BIN)/mmseg-crops demo --out demo --overwrite

# Small networks gain little from a second thread, and much from a second process.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
