//! Generates, packages, tests and benchmarks the project.
fn main() {}
