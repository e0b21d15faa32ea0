//! The network and its addresses.
