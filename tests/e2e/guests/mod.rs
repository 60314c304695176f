//! Glacis on Debian 12: its kernels and systemd in virtual machines, and the programs that the guide names.

mod guide;
mod install;
mod kernels;
mod private_networks;
