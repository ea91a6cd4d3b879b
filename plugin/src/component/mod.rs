//! The edge of the component: WIT exports and WASI imports, joined to the provider.

mod console;
mod convert;
mod exports;
mod reactor;
mod wasi_platform;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        world: "provider",
        with: {
            "wasi:io/poll@0.2.1": wasi::io::poll,
            "wasi:io/streams@0.2.1": wasi::io::streams,
        },
    });

    use super::exports::Provider;
    export!(Provider);
}
