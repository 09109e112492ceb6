# Each target makes the virtual environment that it needs.
PYTHON ?= python3
DEV ?= .venv/dev
DEMO ?= .venv/demo

# Many tests and benchmarks start a process, which would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench bench-all

demo: $(DEMO)/ready
	@$(DEMO)/bin/python examples/demo.py

test: $(DEV)/ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/python -m tensorarray.prebuild
	$(DEV)/bin/pytest -n auto --maxprocesses 4 --dist worksteal

# The two variables would make NumPy use a slower BLAS kernel than its users get.
BENCH = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(DEV)/bin/pytest -q --benchmark-quiet bench
bench: $(DEV)/bench
	$(BENCH) -m published --benchmark-json build/published.json
	$(DEV)/bin/python -m bench.report --pages build/published.json

# TensorFlow's thread count is fixed for a process, so its races run once for each count.
bench-all: $(DEV)/bench
	$(BENCH) --benchmark-json build/all.json
	$(BENCH) -k tensorflow_peer --tensorflow-threads 1 --benchmark-json build/one.json
	$(DEV)/bin/python -m bench.report build/all.json build/one.json

# Without its dependencies, OpenVINO has no telemetry. llama.cpp is compiled for this CPU.
$(DEV)/bench: $(DEV)/ready
	$(DEV)/bin/pip install --quiet --no-deps openvino
	CMAKE_ARGS=-DLLAVA_BUILD=OFF $(DEV)/bin/pip install --quiet llama-cpp-python gguf ctranslate2 zarr
	mkdir -p build && touch $@

# The demo trains with JAX, which is a much smaller download than PyTorch or TensorFlow.
$(DEMO)/ready: pyproject.toml
	@echo "Installing into $(DEMO) and compiling the kernels, which takes about a minute."
	@$(PYTHON) -m venv $(DEMO)
	@$(DEMO)/bin/pip install --quiet --no-compile -e ".[jax,export]"
	@touch $@

# uv installs in a third of pip's time. pip chooses PyTorch, since it may be set to a CPU build.
$(DEV)/ready: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --no-compile --no-deps uv torch==2.13.0 silero-vad
	$(DEV)/bin/uv pip install --quiet --python $(DEV) -e ".[dev]"
	touch $@
