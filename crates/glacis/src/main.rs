//! The `glacis` command.

fn main() {}
