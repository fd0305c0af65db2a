PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
PYTEST := pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder
# Tiny models spend their time in LLVM's optimiser. `make test` runs it, as users do.
QUICK_COMPILING := XLA_FLAGS=--xla_backend_optimization_level=0

.PHONY: install quickstart test test-slow test-oldest lint bench bench-jax

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/xlnet quickstart $(if $(CORPUS),--corpus='$(CORPUS)')

test: install
	$(BIN)/$(PYTEST) -m 'not slow'

test-slow: install
	$(QUICK_COMPILING) $(BIN)/$(PYTEST) -m slow

# The oldest TensorFlow, Keras and Beam that we allow. Cloud TPU's images for pods have this TensorFlow.
.venv-oldest/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable '.[dev]' tensorflow==2.18.0 'tensorflow-text==2.18.*' keras==3.10.0 apache-beam==2.60.0
	touch $@

test-oldest: .venv-oldest/installed
	$(QUICK_COMPILING) .venv-oldest/bin/$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p xlnet
	$(BIN)/lint-imports --no-cache

# The peers live in environments of their own. BENCH='--help' shows how to run a part.
bench: install .peers/tf .peers/torch .peers/deploy
	$(BIN)/python benchmarks/steps/run.py $(BENCH)
	$(BIN)/python benchmarks/steps/report.py
	$(BIN)/python benchmarks/inference/run.py $(DATA)

# The layers on Keras's JAX backend, in an environment without TensorFlow.
bench-jax: .peers/jax
	.peers/jax/bin/python benchmarks/steps/on_jax.py $(BENCH)

.peers/%:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --requirement benchmarks/steps/requirements-$*.txt || { rm -r $@; false; }
