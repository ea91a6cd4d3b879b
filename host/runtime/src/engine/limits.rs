//! How much a call may use.

/// The most memory that one call may have.
pub const MEMORY_BYTES: usize = 256 << 20;
/// The most calls that may be under way at once.
pub const CALLS: u32 = 1024;
/// The most entries in one of a component's tables.
pub const TABLE_ELEMENTS: usize = 10_000;
