//! The three programs of the embedded API: their names, flags and files.

use std::num::NonZeroU16;

use super::credentials::Credentials;
use crate::docker::image::{self, ApiImages};
use crate::home::{Error, Result};
use crate::pki::Sensitive;

const PREFIX: &str = "capdock-";

pub(super) const API_PORT: u16 = 6443;

/// Where each container finds its files.
pub(super) const FILES: &str = "/etc/capdock";

/// Where etcd's volume is mounted.
pub(super) const ETCD_DATA: &str = "/var/lib/etcd";

/// By how many percent a program's heap grows before Go collects it. The API server keeps 150 MiB, mostly for the CRDs.
pub(super) const GOGC: &str = "50";

/// A machine with memory to spare may trade it for the API server's time.
pub(super) fn environment() -> Result<Vec<String>> {
    let chosen =
        std::env::var("CAPDOCK_API_GOGC").ok().filter(|percent| !percent.is_empty()).unwrap_or(GOGC.to_owned());
    let percent: NonZeroU16 = chosen.parse().map_err(|_| Error::BadGogc(chosen))?;
    Ok(vec![format!("GOGC={percent}")])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Program {
    Etcd,
    ApiServer,
    /// Only collects garbage and empties deleted namespaces.
    ControllerManager,
}

impl Program {
    /// In the order of starting.
    pub(super) const ALL: [Self; 3] = [Self::Etcd, Self::ApiServer, Self::ControllerManager];

    /// The container's name, by which the others reach it.
    pub(super) fn container(self, home_id: &str) -> String {
        format!("{PREFIX}{home_id}-{}", self.name())
    }

    /// The reverse of [`Self::container`].
    pub(super) fn home_of(self, container: &str) -> Option<&str> {
        container.strip_prefix(PREFIX)?.strip_suffix(self.name())?.strip_suffix('-')
    }

    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "apiserver",
            Self::ControllerManager => "controller-manager",
        }
    }

    pub(super) fn image(self, images: &ApiImages) -> &image::Program {
        match self {
            Self::Etcd => &images.etcd,
            Self::ApiServer => &images.api_server,
            Self::ControllerManager => &images.controller_manager,
        }
    }

    pub(super) fn flags(self, home_id: &str) -> Vec<String> {
        let flags = match self {
            Self::Etcd => format!(
                "--data-dir={ETCD_DATA}/data
                 --listen-client-urls=https://0.0.0.0:2379
                 --advertise-client-urls=https://localhost:2379
                 --cert-file={FILES}/server.crt
                 --key-file={FILES}/server.key
                 --client-cert-auth
                 --trusted-ca-file={FILES}/ca.crt
                 --enable-grpc-gateway=false
                 --log-level=warn
                 --snapshot-count=10000
                 {LONE_MEMBER}"
            ),
            Self::ApiServer => format!(
                "--secure-port={API_PORT}
                 --tls-cert-file={FILES}/server.crt
                 --tls-private-key-file={FILES}/server.key
                 --client-ca-file={FILES}/ca.crt
                 --anonymous-auth=false
                 --authorization-mode=RBAC
                 --etcd-servers=https://{etcd}:2379
                 --etcd-cafile={FILES}/etcd-ca.crt
                 --etcd-certfile={FILES}/etcd-client.crt
                 --etcd-keyfile={FILES}/etcd-client.key
                 --service-account-issuer=https://kubernetes.default.svc
                 --service-account-key-file={FILES}/service-account.pub
                 --service-account-signing-key-file={FILES}/service-account.key
                 --service-cluster-ip-range=10.0.0.0/24
                 {NO_WATCH_CACHE}
                 {NO_WORKLOADS}",
                etcd = Self::Etcd.container(home_id),
            ),
            Self::ControllerManager => format!(
                "--kubeconfig={FILES}/kubeconfig
                 --controllers=garbage-collector-controller,namespace-controller
                 --leader-elect=false
                 --secure-port=0
                 --kube-api-qps=1000
                 --kube-api-burst=2000"
            ),
        };
        flags.split_whitespace().map(str::to_owned).collect()
    }

    /// The names and contents of the files in [`FILES`]. Each program gets only the keys that it needs.
    pub(super) fn files(self, home_id: &str, credentials: &Credentials) -> Vec<(&'static str, Sensitive)> {
        let Credentials { ca, api_server, etcd_ca, etcd, etcd_client, .. } = credentials;
        match self {
            Self::Etcd => vec![
                ("ca.crt", Sensitive::new(etcd_ca)),
                ("server.crt", Sensitive::new(&etcd.cert)),
                ("server.key", etcd.key.clone()),
            ],
            Self::ApiServer => vec![
                ("ca.crt", Sensitive::new(ca)),
                ("server.crt", Sensitive::new(&api_server.cert)),
                ("server.key", api_server.key.clone()),
                ("etcd-ca.crt", Sensitive::new(etcd_ca)),
                ("etcd-client.crt", Sensitive::new(&etcd_client.cert)),
                ("etcd-client.key", etcd_client.key.clone()),
                ("service-account.key", credentials.token_signing_key.clone()),
                ("service-account.pub", Sensitive::new(&credentials.token_public_key)),
            ],
            Self::ControllerManager => {
                vec![("kubeconfig", credentials.kubeconfig(&Self::ApiServer.container(home_id), API_PORT))]
            }
        }
    }
}

/// A restarted etcd waits out an election before it serves, though it has nobody to hear from.
const LONE_MEMBER: &str = "--heartbeat-interval=40 --election-timeout=200";

/// With so few watchers the cache saves nothing. It would keep each object in every version, at the price of a call to
/// the conversion webhook for each write, and of older versions staying unreadable for a while after the daemon's return.
const NO_WATCH_CACHE: &str = "--watch-cache=false";

/// This API server runs no pod and has one tenant, so what serves those would only slow its start.
const NO_WORKLOADS: &str = "
    --disable-admission-plugins=ServiceAccount
    --enable-priority-and-fairness=false
    --endpoint-reconciler-type=none
    --profiling=false";
