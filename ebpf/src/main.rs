//! The XDP programs.

fn main() {}
