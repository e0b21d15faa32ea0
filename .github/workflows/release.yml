name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    name: capdock-${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          # Static, so that one binary suits every distribution and the daemon's image.
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install a C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo TARGET_CC=musl-gcc >>"$GITHUB_ENV"
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --profile dist --locked --target "$TARGET"
          cp "target/$TARGET/dist/capdock" "capdock-$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: capdock-${{ matrix.platform }}
          path: capdock-${{ matrix.platform }}

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME" >>"$GITHUB_ENV"
      - name: Push the daemon's image
        run: |
          chmod +x dist/*
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for architecture in amd64 arm64; do
            CAPDOCK_BINARY=$PWD/dist/capdock-linux-$architecture images/build daemon "$IMAGE-$architecture" | docker load
            docker push "$IMAGE-$architecture"
          done
          docker manifest create "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
          docker manifest push "$IMAGE"
      - name: Write the provider repository
        run: |
          dist/capdock-linux-amd64 generate provider --image "$IMAGE" --repository provider-repository
          tar -czf dist/provider-repository.tar.gz provider-repository
      - name: Publish
        working-directory: dist
        run: |
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
