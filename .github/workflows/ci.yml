name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    # Debian, because the tests run its builds of Prometheus, Alertmanager and Chromium.
    runs-on: ubuntu-24.04
    container:
      image: debian:bookworm
      # The tests mount Rclone and make namespaces of their own.
      options: --init --privileged
    timeout-minutes: 40
    steps:
      - name: Install the system's tools
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends \
            bzip2 ca-certificates chromium curl fonts-dejavu-core fuse3 gcc git iproute2 libc6-dev make openssl \
            procps python3 python3-dev python3-venv systemd tzdata
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      # Here a missing engine fails the tests that would skip elsewhere.
      REQUIRE_DOCKER: "true"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make .venv/.dev
      - name: Put the runner's Chrome where the tests look for a browser
        run: |
          mkdir -p .tools/bin
          ln -s "$(command -v google-chrome)" .tools/bin/chromium
      - run: .venv/bin/pytest -m docker --timeout 1200 tests/stack
