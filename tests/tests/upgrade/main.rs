//! What a release left behind, met by today's code.

mod fixtures;
mod metadata;
mod person;
mod records;
mod running;
mod shelves;
mod sleepers;
mod streams;
mod upgraded;
