//! What a copied node is given before its first boot.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

use super::Changes;
use crate::docker::containers::{Container, Containers};
use crate::docker::snapshot::{Error, Result};
use crate::pki::{Authority, Certificate};
use crate::render::shell::quote;

const SCRIPT: &str = "/etc/capdock/copy.sh";
/// It is there until the cluster's data names the new addresses.
pub(super) const UNFINISHED: &str = "/etc/capdock/copy.unfinished";
const KUBERNETES: &str = "/etc/kubernetes";
const UNITS: &str = "/etc/systemd/system";

/// Contents by their paths.
type Files = BTreeMap<String, String>;

/// The script that moves a node as it boots, and the units that run it.
pub(super) fn for_any_node(changes: &Changes, fenced: &BTreeSet<IpAddr>, node: &str, own: &[IpAddr]) -> Files {
    let moves: Vec<_> = changes.addresses.iter().map(|(old, new)| format!("{old}={new}")).collect();
    let fenced: Vec<_> = fenced.iter().map(ToString::to_string).collect();
    let variables =
        [("moves", &*moves.join(" ")), ("fenced", &fenced.join(" ")), ("node", node), ("unfinished", UNFINISHED)]
            .map(|(name, value)| format!("{name}={}\n", quote(value)));
    let boot = format!(
        "[Unit]\nDescription=The addresses of a copied node\n\
         Before=capdock-pod-network.service capdock-network-policy.service\n\n\
         [Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh {SCRIPT} boot\n"
    );
    let finish = format!(
        "[Unit]\nDescription=The addresses in a copied cluster's data\nAfter=capdock-copy.service\n\
         ConditionPathExists={UNFINISHED}\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=/bin/sh {SCRIPT} finish\nRestart=on-failure\nRestartSec=500ms\n"
    );
    let kubelet =
        "[Unit]\nRequires=capdock-copy.service\nAfter=capdock-copy.service\nWants=capdock-copy-finish.service\n";
    let mut files = Files::from([
        (SCRIPT.to_owned(), variables.concat() + include_str!("copy.sh")),
        (format!("{UNITS}/capdock-copy.service"), boot),
        (format!("{UNITS}/capdock-copy-finish.service"), finish),
        (format!("{UNITS}/kubelet.service.d/20-capdock-copy.conf"), kubelet.to_owned()),
    ]);
    // kind's entrypoint would set about moving the node too, with a file that only kind writes.
    files.extend(own.iter().map(|it| (format!("/kind/old-ipv{}", if it.is_ipv4() { 4 } else { 6 }), it.to_string())));
    files
}

/// The certificates that name an address which has changed, now also for the new one.
pub(super) async fn for_control_plane(containers: &Containers, node: &Container, changes: &Changes) -> Result<Files> {
    let refusal = |why: &str| Error::NotCopyable(why.to_owned());
    let mut present = below(containers, node, KUBERNETES).await?;
    let manifest = |name: &str| present.get(&format!("{KUBERNETES}/manifests/{name}.yaml"));
    let server = manifest("kube-apiserver").ok_or_else(|| refusal("kubeadm has not made its control plane"))?;
    manifest("etcd").ok_or_else(|| refusal("its etcd is external, and the copy would share that"))?;
    let folder = server.lines().find_map(|line| Path::new(line.split_once("--tls-cert-file=")?.1).parent()?.to_str());
    if let Some(folder) = folder.filter(|folder| !Path::new(folder).starts_with(KUBERNETES)) {
        present = below(containers, node, folder).await?;
    }

    let certificates = || present.iter().filter_map(|(path, text)| Some((path.strip_suffix(".crt")?, text)));
    let authority =
        |(stem, text): (&str, &String)| Authority::from_pem(text, present.get(&format!("{stem}.key"))?).ok();
    let is_ca = |(_, text): &(&str, &String)| Certificate::from_pem(text).is_ok_and(|it| it.is_ca);
    let authorities: Vec<_> = certificates().filter(is_ca).filter_map(authority).collect();

    let mut files = Files::from([(UNFINISHED.to_owned(), String::new())]);
    for (stem, text) in certificates() {
        let Ok(old) = Certificate::from_pem(text) else { continue };
        let added: Vec<_> = old.addresses().iter().filter_map(|it| changes.addresses.get(it).copied()).collect();
        if !added.is_empty() {
            let issued = authorities.iter().find_map(|ca| ca.widen(&old, &added).transpose());
            let issued =
                issued.ok_or_else(|| refusal(&format!("the node lacks the key that has signed {stem}.crt")))?;
            files.insert(format!("{stem}.crt"), issued.map_err(|error| refusal(&error.to_string()))?);
        }
    }
    Ok(files)
}

async fn below(containers: &Containers, node: &Container, folder: &str) -> Result<Files> {
    let parent = Path::new(folder).parent().unwrap_or(Path::new("/"));
    let found = containers.read_files(node, folder).await?;
    Ok(found.into_iter().map(|(path, text)| (parent.join(path).to_string_lossy().into_owned(), text)).collect())
}
