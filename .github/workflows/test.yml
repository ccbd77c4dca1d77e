name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install PyTorch without CUDA, which saves several GB
        if: runner.os == 'Linux'
        run: |
          python -m venv .venv
          .venv/bin/python -m pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - name: Lint and test
        if: runner.os != 'Windows'
        run: .ci/run
      - name: Test without make
        if: runner.os == 'Windows'
        env:
          OMP_NUM_THREADS: "1"
        run: |
          python -m pip install -e ".[dev]"
          python -m pytest -n 2 --dist loadfile -q
