//! Moves files and trees over a pair of byte streams.
