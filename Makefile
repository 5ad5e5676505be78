# Every target sets up .venv as far as it needs. Pass flags as in: make run_mnist ARGS="--hidden 256"
PYTHON ?= python3 python3.15 python3.14 python3.13 python3.12 python3.11
VENV ?= .venv
DATASET ?= mnist
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PY := $(BIN)/python
IS_NEW := -c "import sys; sys.exit(sys.version_info < (3, 11))"
# Python compiles the few modules that it needs when it first imports them, if it may keep them.
PIP := $(PY) -m pip install --quiet --no-user --prefer-binary --disable-pip-version-check $(if $(PYTHONDONTWRITEBYTECODE),,--no-compile)

# A venv holds its own path and the project's, so it breaks if the folder is renamed.
NOT_MOVED := { [ ! -s $(VENV)/made-by-make ] || [ "$$(cat $(VENV)/made-by-make)" = "$$(pwd -P)" ]; }
IS_USABLE := $(NOT_MOVED) && $(PY) $(IS_NEW) 2> /dev/null

# If a .venv has moved, or its Python is gone or too old, it is made again, if make made it.
ifneq ($(shell $(IS_USABLE) && echo usable),usable)
.PHONY: $(VENV)/ready
endif

.PHONY: help run_mnist run_xor run_simple run_ann run_cnn run_knn run_svm compare build_mnist \
	build_simple data_download notebook test lint bench results models fingerprints
.PRECIOUS: $(VENV)/with-%

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z_]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' Makefile

run_mnist: $(VENV)/ready ## train the MLP on MNIST: the main job
	$(PY) mlp_mnist.py $(ARGS)

run_xor: $(VENV)/ready ## train the smallest network on XOR (also: run_simple)
	$(PY) mlp_xor.py $(ARGS)

run_simple: run_xor

run_ann: $(VENV)/ready ## train the sigmoid network
	$(PY) ann_mnist.py $(ARGS)

run_cnn: $(VENV)/ready ## train the convolutional network
	$(PY) cnn_mnist.py $(ARGS)

run_knn: $(VENV)/ready ## classify by nearest neighbours
	$(PY) knn_mnist.py $(ARGS)

run_svm: $(VENV)/ready ## train the support vector machines
	$(PY) svm_mnist.py $(ARGS)

compare: $(VENV)/ready ## run every classic method beside its published accuracy
	$(PY) compare_methods.py $(ARGS)

build_mnist: $(VENV)/ready ## set up, and compile the MLP's kernels ahead of time
	$(PY) mlp_mnist.py --train-limit 500 --test-limit 100 --epochs 1 --log $(VENV)/warm-up.txt

build_simple: $(VENV)/ready ## set up, and compile XOR's kernels ahead of time
	$(PY) mlp_xor.py --epochs 1

data_download: $(VENV)/ready ## fetch what is missing of DATASET=mnist, fashion or kmnist
	$(PY) -m jitdigits.inputs.downloads $(DATASET)

notebook: $(VENV)/with-notebook ## open the notebooks in Jupyter
	$(PY) -m notebook --JupyterNotebookApp.default_url=/tree/notebooks $(ARGS)

test: $(VENV)/with-test ## run the tests
	$(PY) -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/with-lint ## check style and types
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy

bench: $(VENV)/with-bench ## time every method beside its peers (ARGS="mlp" for one)
	$(PY) -m benchmarks $(ARGS)

results: $(VENV)/with-bench ## run every benchmark, and rewrite the manual's tables and plots (an hour)
	$(PY) -m benchmarks --write $(ARGS)

models: $(VENV)/ready ## rebuild the shipped finder and classifier from a seed (needs npm, for fonts)
	npm install --silent --prefix $(VENV)/fonts $(patsubst %,@fontsource/%@5.3,$(shell cat tools/fonts.txt))
	$(PY) -m tools.make_models --fonts $(VENV)/fonts $(ARGS)

fingerprints: $(VENV)/ready # for whoever changes the project itself: see tools/fingerprints.py
	$(PY) -m tools.fingerprints $(ARGS)

$(VENV)/ready: pyproject.toml
	@$(IS_USABLE) && { $(PY) -m pip --version || $(PY) -m ensurepip; } > /dev/null 2>&1 || { \
	    [ -e $(VENV)/made-by-make ] || [ -z "$$(ls -A $(VENV) 2> /dev/null)" ] || { \
	        echo "$(VENV) has no Python 3.11+ with pip, and make did not make it: remove it," \
	            "or name another folder, as in make VENV=.venv2" >&2; exit 1; }; \
	    for python in $(PYTHON) ""; do "$$python" $(IS_NEW) 2> /dev/null && break; done; \
	    [ -n "$$python" ] || { echo "jitdigits needs Python 3.11 or newer: install it from" \
	        "python.org, or name yours, as in make PYTHON=python3.12" >&2; exit 1; }; \
	    echo "Making $(VENV) with $$python..."; \
	    mkdir -p $(VENV) && trap "pwd -P > $(VENV)/made-by-make" EXIT; \
	    "$$python" -m venv --clear $(VENV); }
	@echo "Installing NumPy, Numba and the rest into $(VENV) (once; some 200 MB to download)..."
	@$(PIP) --editable .
	@touch $@

$(VENV)/with-%: $(VENV)/ready
	@echo "Installing the $* packages into $(VENV) (once)..."
	@$(PIP) --editable ".[$*]"
	@touch $@
