//! Loads the XDP filter, fills its maps and reads its counters.
