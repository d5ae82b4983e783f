# .github/workflows/kernels.yml: three shards on lavapipe and a run on your own GPU, merged into one table.
# Replace OWNER with the account that hosts gpureport.
name: Kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  software:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/gpureport@v0.3.0
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          machine: hosted
          fail-on-error: false # the merge gives the verdict
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: part-software-${{ matrix.shard }}
          path: gpureport-results
          overwrite: true

  gpu:
    # A pull request's code runs on this machine: in a public repository, require approval for forks.
    runs-on: [self-hosted, linux, gpu]
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/gpureport@v0.3.0
        with:
          adapter: hardware
          require: hardware # or a lost driver would go unnoticed
          machine: gpu
          fail-on-error: false
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: part-gpu
          path: gpureport-results
          overwrite: true

  verdict:
    needs: [software, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          path: parts
      - id: merged
        uses: OWNER/gpureport@v0.3.0
        with:
          # Each line must match a file, so a machine that reported nothing is red too.
          merge: |
            parts/part-software-*/report.json
            parts/part-gpu/report.json
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.merged.outputs.out-path }}
        with:
          name: gpureport
          path: ${{ steps.merged.outputs.out-path }}
          overwrite: true
