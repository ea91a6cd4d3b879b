# Where the runner comes from: `prebuilt` is the binary runner/evermore-runner, and `source`
# compiles runner/source/. BuildKit neither pulls nor builds the stage that is not chosen.
ARG RUNNER=prebuilt

FROM scratch AS runner-prebuilt
COPY runner/evermore-runner /evermore-runner

# Alpine's Rust targets musl, so the binary is static.
FROM rust:1.95-alpine AS runner-source
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY runner/source/ ./
# Cargo.lock pins every version. It also lists crates that are not here, so --locked would refuse it.
RUN cargo build --release -p bridge-runner \
    && cp target/release/evermore-runner /evermore-runner

FROM runner-${RUNNER} AS runner

FROM node:24-trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash ca-certificates curl findutils git gzip openssh-client procps tar \
        g++ gcc libc6-dev make python-is-python3 python3 python3-dev python3-pip python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Add your own tools here, for example:
# RUN npm install --global pnpm

# npm drops the executable bit when it packs the binary.
COPY --from=runner --chmod=755 /evermore-runner /usr/local/bin/evermore-runner
ENV HOME=/root LANG=C.UTF-8
WORKDIR /workspace
EXPOSE 8420
ENTRYPOINT ["evermore-runner", "--listen", "0.0.0.0:8420"]
