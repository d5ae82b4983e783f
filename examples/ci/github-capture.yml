# .github/workflows/kernels.yml: checks the kernels that your own tests run, with no config.
# Replace OWNER with the account that hosts gpureport.
name: Kernels

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  captured:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers
      - run: pip install . pytest
      - uses: OWNER/gpureport@v0.3.0
        with:
          capture: pytest
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: gpureport
          path: | # findings point into the captured shaders
            gpureport-capture
            gpureport-results
