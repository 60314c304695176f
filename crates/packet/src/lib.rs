//! Packet parsing, verdicts and map layouts, shared with the kernel program.
