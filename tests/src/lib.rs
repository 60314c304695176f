//! A site in network namespaces, with its end-to-end tests and benchmarks.
