//! The `conformance` example.

fn main() {}
