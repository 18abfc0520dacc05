PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint types benchmark

demo: .venv/installed
	$(BIN)/imgfeat demo -o demo-output

test: lint types
	$(BIN)/pytest --numprocesses 2 --dist loadfile

benchmark: .venv/installed-dev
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

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
