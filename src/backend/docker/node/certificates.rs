//! Reading and replacing the certificates in a node.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use super::{find, name};
use crate::backend::docker::Docker;
use crate::backend::{CertificateFile, MachineSpec, Renewal};
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::pki::Sensitive;
use crate::render::shell::quote;
use crate::runtime::Pass;

const SCRIPT: &str = include_str!("certificates.sh");
const KUBELETS: [&str; 2] = ["/var/lib/kubelet/pki/kubelet-client-current.pem", "/etc/kubernetes/kubelet.conf"];
/// Less than the time between two idle passes. It is by the wall clock, which goes on while a laptop sleeps.
const READ_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(5);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(in crate::backend::docker) struct Reading {
    at: Timestamp,
    files: Vec<CertificateFile>,
}

async fn running(docker: &Docker, pass: &Pass, machine: &MachineSpec) -> Result<Option<Container>> {
    let found = find(docker, pass, &name(machine)).await?;
    Ok(found.filter(|node| node.is_node_of(machine) && node.life == Life::Running && !node.is_paused))
}

pub(in crate::backend::docker) async fn read(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
) -> Result<Option<Vec<CertificateFile>>> {
    let Some(node) = running(docker, pass, machine).await? else { return Ok(None) };
    let known = docker.known(&node.id, |known| known.certificates.clone());
    if let Some(recent) = known.filter(|known| pass.now().duration_since(known.at).abs() < READ_AGAIN_AFTER) {
        return Ok(Some(recent.files));
    }
    // A command that runs before systemd has arranged the cgroups can upset them. The journal starts after that.
    if !docker.containers.runs(&node, "systemd-journald").await? {
        pass.wake_after(LOOK_AGAIN_AFTER);
        return Ok(None);
    }
    let argv = ["sh", "-c", &format!("{SCRIPT}\nshow {}", KUBELETS.join(" "))];
    let listed = docker.containers.exec(&node, "read the certificates", &argv).run().await?;
    let files: Vec<_> = listed.lines().filter_map(parse).collect();
    docker.known(&node.id, |known| known.certificates = Some(Reading { at: pass.now(), files: files.clone() }));
    Ok(Some(files))
}

fn parse(line: &str) -> Option<CertificateFile> {
    let (encoded, path) = line.split_once(' ')?;
    let text = Sensitive::new(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?);
    Some(CertificateFile { path: path.to_owned(), text, is_kubelets: KUBELETS.contains(&path) })
}

pub(in crate::backend::docker) async fn renew(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    renewals: &[Renewal],
) -> Result<()> {
    let Some(node) = running(docker, pass, machine).await? else { return Ok(()) };
    docker.known(&node.id, |known| known.certificates = None);
    let replacements = renewals.iter().map(|Renewal { file, text }| {
        let (old, new) = (digest(&SHA256, file.text.expose().as_bytes()), BASE64_STANDARD.encode(text.expose()));
        format!("replace {} {} {new}\n", quote(&file.path), hex::encode(old))
    });
    // In braces, nothing runs unless all has arrived, and then it outlives the daemon.
    let script = format!("{SCRIPT}\n{{\n{}}}\n", replacements.collect::<String>());
    docker.containers.exec(&node, "renew the certificates", &["sh", "-s"]).send(script).await.map(drop)
}
