# Copy this file to .github/workflows/ in a topology repository that has waves.
name: rollout

on:
  push:
    branches: [main]
  workflow_dispatch:

# One at a time, so that each gets its verdict. Of those that wait, only the newest runs.
concurrency: rollout

permissions:
  # To move the branches waves/main/*.
  contents: write

env:
  # Pin this to the version that the gateways run.
  TOOL_VERSION: latest

jobs:
  rollout:
    if: github.ref == 'refs/heads/main'
    # It must reach each agent's --listen address.
    runs-on: self-hosted
    timeout-minutes: 60
    steps:
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install vipsmith
        run: go install "github.com/vipsmith/vipsmith/cmd/vipsmith@$TOOL_VERSION"
      - name: Take the commit through the waves
        env:
          GIT_TOKEN: ${{ github.token }}
          VIPSMITH_SOURCE: ${{ github.server_url }}/${{ github.repository }}.git#main
        run: |
          umask 077
          printf '%s\n' "$GIT_TOKEN" > "$RUNNER_TEMP/token"
          vipsmith rollout "$GITHUB_SHA" --token-file "$RUNNER_TEMP/token"
