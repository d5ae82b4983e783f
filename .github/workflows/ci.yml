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
        stage: [lint, tests, wesl, browser, capture, wheel, image, compare, hook, published]
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.stage == 'lint' || matrix.stage == 'capture' || matrix.stage == 'wesl' || matrix.stage == 'compare'
      - run: bash .ci/run "$STAGE"
        env:
          STAGE: ${{ matrix.stage }}
