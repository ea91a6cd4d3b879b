//! Lists of hosts as people type them, and the decision about each outbound request.

mod decisions;
mod entries;
