//! Provider objects of any kind.
