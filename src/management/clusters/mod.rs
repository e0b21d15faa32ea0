//! What users do to workload clusters.
