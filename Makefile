ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TOUCH := $(PYTHON) -c "import pathlib, sys; [pathlib.Path(f).touch() for f in sys.argv[1:]]"
LOWEST := build/lowest

.PHONY: demo test test-lowest lint types benchmark

demo: .venv/installed
	$(BIN)/imgfeat demo -o demo-output

test: lint types
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests again, in an environment of their own that has each dependency at its floor.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/$(SCRIPTS)/pytest $(TESTS)

benchmark: .venv/installed-dev
	$(if $(IMGFEAT_PEER_PYTHON),,$(PIP) --editable ".[benchmarks]")
	$(BIN)/python -m benchmarks

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow the package-dir mapping, so it reads a tree of links shaped like the wheel.
types: .venv/installed-dev
	mkdir -p build/typed/imgfeat
	find build/typed/imgfeat -maxdepth 1 -type l ! -exec test -e {} \; -delete
	cd build/typed/imgfeat && for part in ../../../imgfeat/* ../../../filters ../../../pipelines \
		../../../sample_images; do test -e $${part##*/} || ln -s $$part .; done
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p imgfeat

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable .
	$(TOUCH) $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable '.[dev]'
	$(TOUCH) $@ .venv/installed

$(LOWEST)/installed: pyproject.toml tests/floors.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/floors.py > $(LOWEST)/floors.txt
	$(LOWEST)/$(SCRIPTS)/pip install --quiet --constraint $(LOWEST)/floors.txt --editable ".[dev]"
	$(TOUCH) $@
