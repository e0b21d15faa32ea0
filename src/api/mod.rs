//! The kinds as Rust types. No I/O.
