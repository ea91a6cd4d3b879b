//! What a release left behind, met by today's code: its stored files, and its running sandboxes.

mod fixtures;
mod metadata;
mod old_runners;
mod records;
mod released;
mod sleepers;
mod specs;
mod takeover;
mod transfer;
