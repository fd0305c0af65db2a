PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
PYTEST := pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder
# Tiny models spend their time in LLVM's optimiser. `make test` runs it, as users do.
UNOPTIMIZED := --xla_backend_optimization_level=0
# Both cores are busy, so generating code in parallel only adds work.
ONE_PIECE := --xla_cpu_parallel_codegen_split_count=1
# A process has one Keras backend, so the tests that are marked for JAX get a run of their own.
# JAX compiles every step, and its older code generator takes a third of the time.
ON_JAX := KERAS_BACKEND=jax XLA_FLAGS='$(UNOPTIMIZED) $(ONE_PIECE) --xla_cpu_use_fusion_emitters=false'
ON_TENSORFLOW := KERAS_BACKEND=tensorflow
JAX_TESTS := tests/engines tests/test_reference.py tests/training

.PHONY: install quickstart test test-slow test-oldest lint bench bench-engines bench-gpu

install: .venv/installed

# Making it again with another Python would break it.
.venv/installed: requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,jax]'
	touch $@

quickstart: install
	$(BIN)/xlnet quickstart $(if $(CORPUS),--corpus='$(CORPUS)')

test: install
	$(ON_TENSORFLOW) XLA_FLAGS=$(ONE_PIECE) $(BIN)/$(PYTEST) -m 'not slow'
	$(ON_JAX) $(BIN)/$(PYTEST) -m 'not slow' $(JAX_TESTS)

test-slow: install
	$(ON_TENSORFLOW) XLA_FLAGS='$(UNOPTIMIZED) $(ONE_PIECE) --xla_cpu_opt_preset=FAST_COMPILE' $(BIN)/$(PYTEST) -m slow
	$(ON_JAX) $(BIN)/$(PYTEST) -m slow $(JAX_TESTS)

# The oldest TensorFlow, Keras and Beam that we allow. Cloud TPU's images for pods have this TensorFlow.
# No JAX that we allow installs beside it.
.venv-oldest/installed: requirements.txt pyproject.toml
	test -x .venv-oldest/bin/pip || $(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable '.[dev]' tensorflow==2.18.0 'tensorflow-text==2.18.*' keras==3.10.0 apache-beam==2.60.0
	touch $@

test-oldest: .venv-oldest/installed
	$(ON_TENSORFLOW) XLA_FLAGS=$(UNOPTIMIZED) .venv-oldest/bin/$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p xlnet
	$(BIN)/lint-imports --no-cache

# The peers live in environments of their own. BENCH='--help' shows how to run a part.
bench: install .peers/tf .peers/torch .peers/deploy
	$(BIN)/python benchmarks/steps/run.py $(BENCH)
	$(BIN)/python benchmarks/steps/report.py
	$(BIN)/python benchmarks/steps/lora.py
	$(BIN)/python benchmarks/inference/run.py $(DATA)

bench-engines: install
	$(BIN)/python benchmarks/steps/engines.py $(BENCH)

# It installs nothing: $(PYTHON) must have JAX, Keras, PyTorch, transformers and PEFT.
bench-gpu:
	$(PYTHON) benchmarks/steps/on_gpu.py $(BENCH)

.peers/%:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --requirement benchmarks/steps/requirements-$*.txt || { rm -r $@; false; }
