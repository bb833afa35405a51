name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test builds the last release.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      # scripts/install-tools gets kube-apiserver and etcd with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Lint and test
        # The kernel tests need root, and sudo's own PATH has neither Go nor micromamba.
        run: |
          sudo modprobe ip_vs
          sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
