//! Choosing, pulling and building images.
