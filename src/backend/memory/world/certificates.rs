//! A simulated machine's serving certificates, under kubeadm's names.

use super::{Credentials, World};
use crate::backend::{CertificateFile, Renewal};
use crate::pki::Sensitive;

impl World {
    pub(crate) fn certificates(&self, name: &str) -> Option<Vec<CertificateFile>> {
        let mut credentials = self.machine(name)?.credentials.clone();
        let file = |(path, cert): (&str, &mut String)| CertificateFile {
            path: path.to_owned(),
            text: Sensitive::new(std::mem::take(cert)),
            is_kubelets: false,
        };
        Some(by_path(&mut credentials).map(file).collect())
    }

    pub(crate) fn renew_certificates(&mut self, name: &str, renewals: &[Renewal]) {
        self.edit(name, |machine| {
            for (_, cert) in by_path(&mut machine.credentials) {
                if let Some(renewal) = renewals.iter().find(|renewal| renewal.file.text.expose() == cert) {
                    renewal.text.expose().clone_into(cert);
                }
            }
        });
    }
}

fn by_path(Credentials { api_server, etcd }: &mut Credentials) -> impl Iterator<Item = (&'static str, &mut String)> {
    let all = [("apiserver.crt", api_server), ("etcd/server.crt", etcd)].into_iter();
    all.filter_map(|(path, serving)| Some((path, &mut serving.as_mut()?.identity.cert)))
}
