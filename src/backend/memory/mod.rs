//! Machines that exist only in the daemon.
