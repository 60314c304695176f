//! A typed client for the API.
