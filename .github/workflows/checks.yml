name: Checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_INCREMENTAL: "0"

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, e2e, soak-slice]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A journey builds the last release.
      - uses: ./.github/actions/tools
      - run: make ${{ matrix.target }}

  soak:
    name: make soak
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/tools
      - run: make soak

  beds:
    name: make ${{ matrix.target }}
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        target: [e2e-engines, e2e-vm]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/tools
      - name: Install Debian's present keys, and what else the test beds need
        run: |
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring mmdebstrap socat
          docker run --rm debian:13-slim cat /usr/share/keyrings/debian-archive-keyring.gpg |
            sudo tee /usr/share/keyrings/debian-archive-keyring.gpg >/dev/null
      - run: sudo --preserve-env env "PATH=$PATH" make ${{ matrix.target }}

  macos:
    name: Compiles on macOS
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && cargo +stable check --locked
