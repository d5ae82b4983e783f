name: restore
description: Stands in for actions/cache/restore under act, with the folder $STORE for GitHub's servers
inputs:
  key:
    description: The entry
  path:
    description: The folder. As on GitHub, an entry is found only under the path that it was saved from
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ENTRY: ${{ inputs.key }}/${{ inputs.path }}
        FOLDER: ${{ inputs.path }}
      run: if [[ -d $STORE/$ENTRY ]]; then mkdir -p "$FOLDER" && cp -RT "$STORE/$ENTRY" "$FOLDER"; fi
