name: upload-sarif
description: Stands in for github/codeql-action/upload-sarif under act, with the folder $STORE for GitHub's servers
inputs:
  sarif_file:
    description: The file
  category:
    description: Unused
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FILE: ${{ inputs.sarif_file }}
      run: cp "$FILE" "$STORE/uploaded.sarif"
