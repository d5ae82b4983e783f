# .github/workflows/kernels.yml: checks the kernels that your tests run, and holds a pull request's results to its base's.
# Replace OWNER with the account that hosts gpureport, and both `capture` commands with your own.
name: Kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  security-events: write

jobs:
  kernels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # a pull request is checked out as a merge, whose first parent is the base
      - name: Install a driver for the tests
        run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers

      - id: base
        name: Check out the base, where the pull request's tests will not find it
        if: github.event_name == 'pull_request'
        run: |
          git worktree add --force --detach "$RUNNER_TEMP/base" HEAD^1
          echo "sha=$(git rev-parse HEAD^1)" >>"$GITHUB_OUTPUT"
      - id: base-capture
        name: Capture the base
        if: steps.base.outputs.sha
        uses: OWNER/gpureport@v0.3.0
        with:
          capture: npm ci && npm test
          capture-directory: ${{ runner.temp }}/base
          check: false
      - name: Fetch the base's results, if they were kept
        if: steps.base.outputs.sha
        uses: actions/cache/restore@v5
        with:
          key: gpureport-${{ steps.base.outputs.sha }}
          path: gpureport-results/${{ steps.base.outputs.sha }}

      - id: kernels
        name: Capture and check
        uses: OWNER/gpureport@v0.3.0
        with:
          capture: npm ci && npm test
          out: gpureport-results/${{ github.sha }}
          # Both are empty on a push.
          against: ${{ steps.base-capture.outputs.capture-path }}
          reuse: ${{ steps.base.outputs.sha && format('gpureport-results/{0}', steps.base.outputs.sha) }}

      - name: Keep the results for later pull requests
        if: ${{ !cancelled() && github.event_name == 'push' && steps.kernels.outputs.out-path }}
        uses: actions/cache/save@v5
        with:
          key: gpureport-${{ github.sha }}
          path: gpureport-results/${{ github.sha }}
      - name: Show the findings in code scanning # remove this step where the repository has none
        if: ${{ !cancelled() && steps.kernels.outputs.sarif-path }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.kernels.outputs.sarif-path }}
          category: gpureport
