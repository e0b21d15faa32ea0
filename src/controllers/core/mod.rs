//! The controllers of `cluster.x-k8s.io`.

pub(crate) mod health_check;
