//! Finding the Docker engine.
