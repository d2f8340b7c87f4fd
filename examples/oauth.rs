//! The `oauth` example.

fn main() {}
