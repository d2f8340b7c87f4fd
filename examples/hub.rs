//! The `hub` example.

fn main() {}
