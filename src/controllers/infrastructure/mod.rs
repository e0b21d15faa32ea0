//! The Docker and Dev kinds.
