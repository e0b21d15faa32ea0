//! Certificates, keys and kubeconfigs. No I/O.
