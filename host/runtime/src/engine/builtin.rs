//! The built-in component's machine code, which runs where it lies in this program.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wasmtime::component::Component;
use wasmtime::{CustomCodeMemory, Engine};

use super::compilation::config;

/// To the largest page that Linux uses.
#[repr(C, align(65536))]
struct PageAligned<T: ?Sized>(T);

static COMPILED: &PageAligned<[u8]> =
    &PageAligned(*include_bytes!(concat!(env!("OUT_DIR"), "/plugin.cwasm")));

/// A copy of the code would take longer than a command, so only a second load makes one.
pub fn load() -> wasmtime::Result<Component> {
    let mut config = config();
    // wasmtime lets only one component have an address, and macOS signs a program's code.
    static IS_TAKEN: AtomicBool = AtomicBool::new(!cfg!(target_os = "linux"));
    if IS_TAKEN.swap(true, Ordering::Relaxed) {
        // SAFETY: the bytes are the build script's own output, from this same version of wasmtime.
        return unsafe { Component::deserialize(&Engine::new(&config)?, &COMPILED.0) };
    }
    let engine = Engine::new(config.with_custom_code_memory(Some(Arc::new(InPlace))))?;
    // SAFETY: as above, and they last as long as the program and are never written to.
    unsafe { Component::deserialize_raw(&engine, NonNull::from(&COMPILED.0)) }
}

struct InPlace;

impl CustomCodeMemory for InPlace {
    fn required_alignment(&self) -> usize {
        rustix::param::page_size()
    }

    fn publish_executable(&self, start: *const u8, length: usize) -> wasmtime::Result<()> {
        let access = libc::PROT_READ | libc::PROT_EXEC;
        // SAFETY: these are whole pages of `COMPILED`, and they stay readable.
        match unsafe { libc::mprotect(start.cast_mut().cast(), length, access) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }

    fn unpublish_executable(&self, _: *const u8, _: usize) -> wasmtime::Result<()> {
        Ok(())
    }
}
