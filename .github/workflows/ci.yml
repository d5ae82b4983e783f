name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  stage:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        # Those of .ci/run that need no folder beside the checkout. The stage `action` is action.yml.
        stage: [lint, tests, wesl, browser, capture, native, wheel, sarif, image, compare, hook, published]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run "$STAGE"
        env:
          STAGE: ${{ matrix.stage }}
