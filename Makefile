# make example   install the package and run examples/quickstart.py
# make test      install what the tests need and run them all
# make lint      check formatting, lints, types, Rust docs and workflows
# make installs  install the last commit in each supported way and use it; ARGS="--help" lists the steps
# make arm       run the image tests for ARM in an emulator, and check that its kernels use vectors
# make bench     run the benchmarks; ARGS="--sets photos --rows pack" chooses some
# make compare   install the other loaders and run them in turns with ours; ARGS="--help" says how to choose
#
# Python packages go into .venv. All that is needed beforehand is Rust and Python 3.11 or later.
# Some tests also need micromamba, npm, FUSE, Chromium and zstd; `make test` lists those that it left out.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
ACTIONLINT := $(VENV)/tools/actionlint/bin/actionlint
FASHION := usr/share/datasets/fashion-mnist
CARGO_TEST := cargo test --profile quick --workspace

export VIRTUAL_ENV := $(CURDIR)/$(VENV)
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# uv installs no bytecode, so each process that may not save it would compile PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example test lint lint-rust lint-rest installs arm bench compare develop fashion-mnist
.NOTPARALLEL:

example: | $(BIN)/pip
	$(BIN)/pip install .
	$(BIN)/python examples/quickstart.py

# Whatever downloads comes first, since the tests run without a network.
test: develop fashion-mnist
	tests/rigs/install $(VENV)/tools
	cargo fetch
	tests/rigs/offline $(CARGO_TEST)
	tests/rigs/offline $(BIN)/pytest tests --numprocesses 3 --dist loadfile

lint: lint-rust lint-rest

lint-rust: | $(BIN)/pip
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps

lint-rest: $(VENV)/tests.stamp
	tests/rigs/install-actionlint $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict python-bindings/python benches/*.py benches/peers examples
	if [ -x $(ACTIONLINT) ]; then $(ACTIONLINT) .github/workflows/*.yml; fi

installs:
	$(PYTHON) tests/rigs/check-installs $(ARGS)

arm:
	$(PYTHON) tests/rigs/check-arm $(ARGS)

bench: $(VENV)/tests.stamp $(VENV)/benches.stamp
	$(BIN)/maturin develop --release
	$(BIN)/python benches/run.py $(ARGS)

compare: $(VENV)/tests.stamp $(VENV)/benches.stamp
	tests/rigs/install $(VENV)/tools
	$(BIN)/maturin develop --release
	$(BIN)/python benches/compare.py $(ARGS)

develop: $(VENV)/tests.stamp
	$(BIN)/maturin develop --profile quick

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Set PYTHON to Python 3.11 or later.")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install 'uv>=0.11'

# uv installs PyTorch and TensorFlow many times faster than pip. It reads neither pip's settings nor the
# system's certificates unless told to.
$(VENV)/%.stamp: %/requirements.txt | $(BIN)/uv
	@index=$${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null)}; \
	$(BIN)/uv pip install --system-certs $${index:+--default-index "$$index"} --requirements $<
	touch $@

# benches/fashion_mnist.py looks in both places.
fashion-mnist: | $(BIN)/pip
	@if [ -d /$(FASHION) ] || [ -d $(VENV)/debian/$(FASHION) ]; then :; \
	elif ! command -v apt-get >/dev/null; then \
		echo "No apt-get: put Fashion-MNIST's four .gz files in $(VENV)/debian/$(FASHION) to test on it." >&2; \
	elif [ "$$(id -u)" = 0 ]; then \
		apt-get update && apt-get install --yes --no-install-recommends dataset-fashion-mnist; \
	else \
		cd $(VENV) && apt-get download dataset-fashion-mnist && \
		dpkg -x dataset-fashion-mnist_*.deb debian && rm dataset-fashion-mnist_*.deb; \
	fi
