name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Every test and lint on Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/run installs Debian's packages, and its tests make mounts and namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --shm-size 2g
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  portable:
    name: Portable tests on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025, ubuntu-24.04-arm]
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"
    steps:
      - name: Allow the golden files' long paths
        run: git config --global core.longpaths true
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked --profile quick --workspace
      - run: python -m pip install . --config-settings 'build-args=--profile quick' --requirement tests/requirements-portable.txt
      - name: Run the tests that need no mount, namespace, server or framework
        run: >-
          python -m pytest
          tests/sources/test_selection.py
          tests/loader/test_decoding.py
          tests/loader/test_epochs.py
          tests/commands/test_validate_warnings.py
          tests/compatibility/test_golden.py
          tests/compatibility/test_golden_draws.py
          tests/compatibility/test_golden_foreign.py
          tests/sources/test_layouts.py
          tests/compatibility/test_order.py
          tests/sources/test_platforms.py
          tests/packing/test_resizing.py
          tests/loader/test_resume.py
          tests/packing/test_tiling.py

  arm:
    name: Image tests and vector instructions for ARM
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable && rustup default stable && rustup target add aarch64-unknown-linux-gnu
      - run: make arm

  installs:
    name: Each way to install
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # Neither pip nor Cargo installs from a shallow clone.
          fetch-depth: 0
      - run: rustup update stable && rustup default stable
      - run: make installs
