//! wasmtime, set up so that a call has little authority and can cost only itself.

mod compilation;
mod limits;
mod state;
mod ticker;

use wasmtime::{Engine, PoolingAllocationConfig};

use limits::TABLE_ELEMENTS;
pub use limits::{CALLS, MEMORY_BYTES};
pub use state::{State, linker, retyped};
pub use ticker::Ticker;

/// How much of a call's memory is wiped and kept for the next call, rather than unmapped.
const KEPT_RESIDENT_BYTES: usize = 256 << 10;

pub fn engine() -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(CALLS)
        .total_core_instances(8 * CALLS)
        .total_memories(CALLS)
        .total_tables(2 * CALLS)
        .total_stacks(CALLS)
        .max_memory_size(MEMORY_BYTES)
        .table_elements(TABLE_ELEMENTS)
        .max_unused_warm_slots(8)
        .linear_memory_keep_resident(KEPT_RESIDENT_BYTES)
        .table_keep_resident(KEPT_RESIDENT_BYTES);
    // The pool reserves terabytes of address space, which a machine may refuse. Calls then start
    // a little more slowly.
    Engine::new(compilation::config().allocation_strategy(pool))
        .or_else(|_| Engine::new(&compilation::config()))
}
