name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tasks:
    name: ${{ matrix.task }}
    runs-on: ubuntu-latest
    # The tests take their tools and real inputs from Debian 12.
    container: rust:1.95-bookworm
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        task:
          - lint
          - test --all
          - gen-test-data --check
          - bindings --check
          - firmware
          - fuzz --seconds 10
          - test-packages
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: cargo xtask ${{ matrix.task }}

  minimum-rust:
    runs-on: ubuntu-latest
    container: rust:1.89-bookworm
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: cargo check --locked --all-features
