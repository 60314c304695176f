//! Reading, judging and signing, on output written the way that the tools write it.

mod all_reduce;
mod health;
mod reading;
mod samples;
mod signing;
