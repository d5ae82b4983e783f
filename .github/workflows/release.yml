# A tag such as v0.3.0 publishes the image as ghcr.io/OWNER/gpureport:0.3.0, :0.3 and :latest,
# and under the tag that names its source, which is the one that the action pulls.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read
  packages: write

jobs:
  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(python3 -c 'from gpureport.version import VERSION; print(VERSION)')"
      - name: The image passes its checks
        run: bash .ci/run image published
      - id: source
        run: echo "tag=$(python3 -B -m gpureport.github.source .)" >>"$GITHUB_OUTPUT"

      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: names
        uses: docker/metadata-action@v5
        with:
          images: ghcr.io/${{ github.repository }}
          tags: |
            type=semver,pattern={{version}}
            type=semver,pattern={{major}}.{{minor}}
            type=raw,value=${{ steps.source.outputs.tag }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ steps.names.outputs.tags }}
          labels: ${{ steps.names.outputs.labels }}
