//! Runs commands inside one sandbox.
