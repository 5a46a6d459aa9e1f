PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-backends test-lite lint

demo: $(VENV)/.installed
	$(BIN)/keras-seld demo seld-demo --overwrite

test: $(VENV)/.installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The models, the loss and the pipelines once more, on each of the other backends.
# The tests' tiny models spend their time on jax in compiling, so it optimises less.
test-backends: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[jax,torch]"
	KERAS_BACKEND=jax JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m backends
	KERAS_BACKEND=torch $(BIN)/pytest --numprocesses 2 --dist loadfile -m backends

# The light distribution, as a device installs it: alone, in a new environment.
test-lite:
	$(PYTHON) -m venv --clear build/lite
	build/lite/bin/pip install --quiet --no-compile ./tools/lite
	build/lite/bin/pip check
	build/lite/bin/python tools/lite/check.py

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@
