//! Tests through the project's public surfaces.
