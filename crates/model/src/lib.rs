//! Values, and the rules for names, addresses, filter rules and SKUs; no I/O.

pub mod breakdown;
pub mod catalogue;
pub mod cell;
pub mod mac;
pub mod moment;
pub mod names;
pub mod net;
pub mod period;
pub mod prefix_list;
pub mod rdata;
pub mod rule;
pub mod text;
