//! Admission over HTTP.
