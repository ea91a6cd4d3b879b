//! What a release left behind, met by today's code.

mod fixtures;
mod metadata;
mod records;
