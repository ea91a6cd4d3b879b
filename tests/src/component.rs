//! A stand-in for a component that was built before some interfaces existed.

use host_harness::Provider;

/// The built-in component, with these interfaces under names that no host asks for.
pub fn component_without(interfaces: &[&str]) -> Vec<u8> {
    let mut wasm = Provider::WASM.to_vec();
    for interface in interfaces {
        let name = format!("sandbox-provider/{interface}@");
        for at in 0..wasm.len() {
            if wasm[at..].starts_with(name.as_bytes()) {
                wasm[at + name.len() - 2] = b'x';
            }
        }
    }
    wasm
}
