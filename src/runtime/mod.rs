//! The loop that every controller runs in.
