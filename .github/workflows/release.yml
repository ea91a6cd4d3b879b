# Builds the npm package with a binary for each platform. A version tag attaches the tarball to a
# draft release; publishing it to npm is left to a person.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  binary:
    name: host-harness for ${{ matrix.platform }}
    strategy:
      matrix:
        include:
          # Ubuntu 22.04's glibc is older than Debian 12's, so what it links runs there.
          - { platform: linux-x64, os: ubuntu-22.04 }
          - { platform: linux-arm64, os: ubuntu-22.04-arm }
          - { platform: darwin-x64, os: macos-15-intel }
          - { platform: darwin-arm64, os: macos-15 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      CARGO_PROFILE_RELEASE_STRIP: "true"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip2
      - run: cargo build --release --locked --bin host-harness
      - name: Check that the worker answers
        shell: bash
        run: |
          (echo '{"jsonrpc":"2.0","id":1,"method":"health"}'; sleep 5) | target/release/host-harness worker | grep '"ok"'
      - name: Check that it runs on Debian 12
        if: runner.os == 'Linux'
        run: docker run --rm --volume "$PWD/target/release:/release:ro" debian:12-slim /release/host-harness manifest
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/release/host-harness
          if-no-files-found: error

  package:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq --raw-output .version npm/package.json)"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target x86_64-unknown-linux-musl
      - uses: actions/download-artifact@v5
        with:
          pattern: "{linux,darwin}-*"
          path: ${{ runner.temp }}/binaries
      - run: cargo xtask package --binaries "$RUNNER_TEMP/binaries"
      - uses: actions/upload-artifact@v4
        with:
          name: npm-package
          path: target/*.tgz
          if-no-files-found: error
      - name: Draft the release
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" target/*.tgz --repo "$GITHUB_REPOSITORY" --draft --generate-notes
