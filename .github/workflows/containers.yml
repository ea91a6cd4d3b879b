# Runs the template under `wrangler dev` with real containers, on the image's real base. `.ci/run`
# skips this one tier, because wrangler pulls a sidecar image from Docker Hub.
name: Containers

on:
  push:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: containers-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  wrangler-dev:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip2,wasm32-unknown-unknown,x86_64-unknown-linux-musl
      - name: Add the address that stands for the internet in the test of a closed network
        run: sudo ip address add 198.51.100.1/32 dev lo
      - name: Let the tests of an allow-list serve on ports 80 and 443
        run: sudo sysctl net.ipv4.ip_unprivileged_port_start=80
      - run: cargo xtask test-wrangler-dev
        env:
          EVERMORE_TEST_DOCKER: unix:///var/run/docker.sock
      - name: Build the image as after a `cargo install`, with the runner compiled inside it
        run: |
          target/release/host-harness init "$RUNNER_TEMP/bridge" > /dev/null
          docker build --build-arg RUNNER=source --tag from-source "$RUNNER_TEMP/bridge"
          docker run --rm from-source 2>&1 | grep EVERMORE_RUNNER_KEY
