//! A follower against a small API on loopback, with real files.

mod disk;
mod feed;
mod rig;
