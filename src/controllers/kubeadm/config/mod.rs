//! KubeadmConfig.
