//! The code that is generated from `wit/`.
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated")]

wit_bindgen::generate!({
    path: "../wit",
    world: "provider",
    with: {
        "wasi:io/poll@0.2.1": wasi::io::poll,
        "wasi:io/streams@0.2.1": wasi::io::streams,
    },
});
