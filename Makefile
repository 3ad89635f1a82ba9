# Needs only make and Python 3.11 or later. To choose the interpreter: make PYTHON=python3.12 demo
PYTHON ?= python3
BIN := .venv/bin
ENGINES := .venv-engines
# Byte-compiling all of TensorFlow is slow, and Python compiles what it does import on first use.
PIP_INSTALL := -m pip install --disable-pip-version-check --no-compile
# Without that cache, each of the tests' many processes would compile TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE
SITE_PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"

.PHONY: help demo dev test test-slow test-onednn lint docs bench bench-compute bench-training bench-optimized bench-chart bench-precision bench-keras bench-predict bench-serving bench-gpu bench-engines

help:
	@echo "make demo           install into .venv and run the example model"
	@echo "make test           run the tests (pytest options go in ARGS)"
	@echo "make test-slow      run the remaining tests, which start, race or kill many processes"
	@echo "make test-onednn    run the tests that oneDNN can affect, with and without it"
	@echo "make lint           check style, types and import layers"
	@echo "make docs           build the manual into site/"
	@echo "make bench          measure against official TensorFlow (options go in ARGS)"
	@echo "make bench-compute  the same for eager ops, functions and graph building"
	@echo "make bench-training the same for training, against Keras"
	@echo "make bench-optimized  the same for what tensorbind optimize writes"
	@echo "make bench-chart    the same at batch 1, and draw the README's chart from it"
	@echo "make bench-precision  compare int8 with float32, both as optimize writes them"
	@echo "make bench-keras    compare opening .h5 files with Keras's doing so"
	@echo "make bench-predict  the same for scoring a CSV file with tensorbind predict"
	@echo "make bench-serving  the same for tensorbind serve, against FastAPI; needs h2load"
	@echo "make bench-gpu      the same for running models on a GPU, at batch 1 and 64"
	@echo "make bench-engines  add ONNX Runtime and OpenVINO to the benchmarks"

demo: .venv/.installed
	$(BIN)/python examples/run_model.py

dev: .venv/.installed-dev

test: dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow and not long" $(ARGS)

test-slow: dev
	$(BIN)/pytest -n 2 --dist loadfile -m "slow and not long" $(ARGS)

# `make test` runs as the processor has it. These runs are the same on every processor.
ONEDNN_TESTS := tests/loading/test_load.py tests/model/test_signature.py \
	tests/nn/test_pretrained.py tests/ir/test_convolution_passes.py \
	tests/lowering/tensorflow/test_transformers.py tests/robustness/test_memory.py
test-onednn: dev
	TENSORBIND_ONEDNN=0 $(BIN)/pytest -n 2 $(ONEDNN_TESTS)
	TENSORBIND_ONEDNN=1 $(BIN)/pytest -n 2 $(ONEDNN_TESTS)
	TF_ENABLE_ONEDNN_OPTS=1 $(BIN)/pytest -n 2 tests/native tests/robustness/test_memory.py

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m benchmarks.inference $(ARGS)

bench-compute: .venv/.installed
	$(BIN)/python -m benchmarks.compute $(ARGS)

bench-training: dev
	$(BIN)/python -m benchmarks.training $(ARGS)

bench-optimized: .venv/.installed
	$(BIN)/python -m benchmarks.optimized $(ARGS)

bench-chart: bench-engines
	$(BIN)/python -m benchmarks.optimized --parts start call --figures benchmarks/.models/figures.json $(ARGS)
	$(ENGINES)/bin/python -m benchmarks.chart benchmarks/.models/figures.json docs/speed.svg

bench-precision: dev
	$(BIN)/python -m benchmarks.precision $(ARGS)

bench-keras: .venv/.installed
	$(BIN)/python -m benchmarks.keras_files $(ARGS)

bench-predict: dev
	$(BIN)/python -m benchmarks.predict $(ARGS)

bench-serving: dev bench-engines
	$(BIN)/python -m benchmarks.serving $(ARGS)

bench-gpu: .venv/.installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

docs: dev
	$(BIN)/python $(PIP_INSTALL) "mkdocs<2"
	$(BIN)/mkdocs build --strict

bench-engines: $(ENGINES)/.installed

# pip is the last thing that venv writes, so an interrupted setup is done again.
$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11))" || \
		{ echo "Python 3.11 or later is needed: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(PIP_INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(PIP_INSTALL) -e ".[dev]"
	touch .venv/.installed $@

# A second environment, so that the converters' version pins cannot change .venv. It reads .venv's
# packages, since tf2onnx needs TensorFlow, but pip never modifies what lies outside it.
$(ENGINES)/.installed: benchmarks/engines.txt | .venv/.installed
	$(BIN)/python -m venv $(ENGINES)
	$(BIN)/python $(SITE_PACKAGES) > "$$($(ENGINES)/bin/python $(SITE_PACKAGES))/project.pth"
	$(ENGINES)/bin/python $(PIP_INSTALL) -r benchmarks/engines.txt
	touch $@
