//! A connection to one workload cluster.
