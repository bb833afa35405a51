# Copy this file to .github/workflows/ in a topology repository.
name: vipsmith

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    env:
      # Pin this to the version that the gateways run.
      TOOL_VERSION: latest
    steps:
      - uses: actions/checkout@v4
        with:
          # --base reads an earlier commit.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install cue and vipsmith
        run: |
          go install cuelang.org/go/cmd/cue@v0.16.1
          go install "github.com/vipsmith/vipsmith/cmd/vipsmith@$TOOL_VERSION"
      - name: Check the documents
        run: cue vet -c ./...
      - name: Check the fleet and the change
        env:
          # A push that creates the branch has nothing before it.
          BASE: ${{ github.event.pull_request.base.sha || (github.event.created && github.sha) || github.event.before }}
          # To move a VIP on purpose, list its service in this repository variable.
          VIPSMITH_ALLOW_MOVE: ${{ vars.VIPSMITH_ALLOW_MOVE }}
        run: vipsmith check --base "$BASE"
