//! Reads bootstrap data into what a simulated machine does. No command runs: the few that matter are recognised.

use std::time::Duration;

use serde_json::Value;

use super::store::Json;
use super::world::{Action, Credentials, Serving};
use crate::api::duration;
use crate::backend::BootstrapData;
use crate::backend::cloud_config::{self, CloudConfig, Command, File};
use crate::pki::{self, Authority, Sensitive};
use crate::render::yaml;

const DEFAULT_CERTIFICATE_DAYS: u32 = 365;
/// What Ignition data has its kubeadm unit run.
const IGNITION_SCRIPT: &str = "/etc/kubeadm.sh";

/// How long the parts of a machine take to start, with their jitter drawn.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delays {
    pub(super) node: Duration,
    pub(super) etcd: Duration,
    pub(super) api_server: Duration,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) actions: Vec<Action>,
    pub(super) credentials: Credentials,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    CloudConfig(#[from] cloud_config::Error),
    #[error("a simulated control plane needs bootstrap data that runs kubeadm init or kubeadm join")]
    NoKubeadm,
    #[error("kubeadm needs {0}, which the bootstrap data does not write")]
    MissingFile(String),
    #[error("kubeadm cannot read its configuration: {0}")]
    Configuration(#[from] yaml::Error),
    #[error("kubeadm cannot issue certificates: {0}")]
    Certificates(#[from] pki::Error),
}

/// All that a script depends on, beside the data.
pub(super) struct Reader<'a> {
    pub(super) name: &'a str,
    pub(super) control_plane: bool,
    pub(super) delays: Delays,
    /// What the cluster's `kubeadm-config` holds.
    pub(super) cluster_configuration: Value,
}

impl Reader<'_> {
    /// Data that cannot be followed gives a script that fails.
    pub(super) fn read(&self, data: &BootstrapData) -> Script {
        match self.read_kubeadm(data) {
            Ok(script) => script,
            // A worker of another bootstrap provider just becomes a Node.
            Err(Error::NoKubeadm | Error::CloudConfig(_)) if !self.control_plane => {
                Script { actions: self.join(&Value::Null, false), ..Script::default() }
            }
            Err(error) => Script { actions: vec![Action::Fail(error.to_string())], ..Script::default() },
        }
    }

    fn read_kubeadm(&self, data: &BootstrapData) -> Result<Script, Error> {
        let (mut script, mut files, mut has_kubeadm) = (Script::default(), Files::default(), false);
        for action in CloudConfig::parse(data, self.name)?.actions {
            let commands = match action {
                cloud_config::Action::Write(file) => {
                    files.0.push(file);
                    continue;
                }
                cloud_config::Action::AddUser(_) => continue,
                cloud_config::Action::Run(Command::Argv(words)) => vec![words],
                cloud_config::Action::Run(Command::Shell(line)) => Vec::from_iter(shlex::split(&line)),
                cloud_config::Action::Start(_) => {
                    files.text(IGNITION_SCRIPT)?.lines().filter_map(shlex::split).collect()
                }
            };
            for words in commands {
                match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
                    ["kubeadm", verb @ ("init" | "join"), "--config", path, ..] => {
                        self.add_kubeadm(&mut script, *verb == "init", &yaml::read(files.text(path)?)?, &files)?;
                        has_kubeadm = true;
                    }
                    words => script.actions.extend(recognise(words)),
                }
            }
        }
        if has_kubeadm { Ok(script) } else { Err(Error::NoKubeadm) }
    }

    fn add_kubeadm(&self, script: &mut Script, is_init: bool, documents: &[Value], files: &Files) -> Result<(), Error> {
        let document = |kind: &str| documents.iter().find(|document| document["kind"] == kind).unwrap_or(&Value::Null);
        let cluster = if is_init { document("ClusterConfiguration") } else { &self.cluster_configuration };
        let stacked = cluster["etcd"]["external"].is_null();
        if is_init || self.control_plane {
            script.credentials = files.issue(self.name, cluster, stacked)?;
        }
        script.actions.extend(if is_init {
            self.init(cluster, document("InitConfiguration"), stacked)
        } else {
            self.join(document("JoinConfiguration"), stacked)
        });
        Ok(())
    }

    fn init(&self, cluster: &Value, init: &Value, stacked: bool) -> Vec<Action> {
        let mut actions = vec![Action::BeginInit(cluster.clone())];
        actions.extend(self.kubelet(init));
        actions.extend(self.servers(if stacked { Action::FoundEtcd } else { Action::UseExternalEtcd }));
        actions.push(Action::FinishInit);
        actions
    }

    fn join(&self, join: &Value, stacked: bool) -> Vec<Action> {
        let discovery = &join["discovery"]["bootstrapToken"];
        let token = discovery["token"].as_str().map(Sensitive::new);
        let ca_hashes = discovery["caCertHashes"].items().iter().map(|hash| hash.text().to_owned()).collect();
        let mut actions = vec![Action::BeginJoin, Action::Discover { token, ca_hashes }];
        if self.control_plane && stacked {
            actions.extend([Action::AddLearner, Action::AfterLearner]);
        }
        actions.extend(self.kubelet(join));
        if self.control_plane {
            actions.extend(self.servers(if stacked { Action::JoinEtcd } else { Action::UseExternalEtcd }));
        }
        actions.push(Action::FinishJoin);
        actions
    }

    fn kubelet(&self, configuration: &Value) -> [Action; 2] {
        [Action::Sleep(self.delays.node), Action::StartKubelet(configuration["nodeRegistration"].clone())]
    }

    /// Both delays count from the Node.
    fn servers(&self, start_etcd: Action) -> [Action; 4] {
        let Delays { etcd, api_server, .. } = self.delays;
        [Action::Sleep(etcd), start_etcd, Action::Sleep(api_server.saturating_sub(etcd)), Action::StartApiServer]
    }
}

/// What a command other than kubeadm comes to. Most just succeed.
fn recognise(words: &[&str]) -> Option<Action> {
    let exit = |code: u8| (code != 0).then(|| Action::Fail(format!("`{}` exited with {code}", words.join(" "))));
    match words {
        ["false" | "/bin/false"] => exit(1),
        ["exit", code] => exit(code.parse().ok()?),
        ["sleep", "infinity"] => Some(Action::Sleep(Duration::MAX)),
        ["sleep", seconds] => Duration::try_from_secs_f64(seconds.parse().ok()?).ok().map(Action::Sleep),
        _ => None,
    }
}

/// The files written so far.
#[derive(Default)]
struct Files(Vec<File>);

impl Files {
    fn text(&self, path: &str) -> Result<&str, Error> {
        let file = self.0.iter().rfind(|file| file.path == path);
        file.and_then(|file| str::from_utf8(&file.content).ok()).ok_or_else(|| Error::MissingFile(path.to_owned()))
    }

    /// Issues the serving certificates from the CAs among the files.
    fn issue(&self, name: &str, cluster: &Value, stacked: bool) -> Result<Credentials, Error> {
        let directory = cluster["certificatesDir"].as_str().unwrap_or("/etc/kubernetes/pki").trim_end_matches('/');
        let validity = duration::parse(cluster["certificateValidityPeriod"].text()).ok();
        let days = validity.and_then(|validity| u32::try_from(validity.as_secs() / 86_400).ok());
        let days = days.filter(|days| *days > 0).unwrap_or(DEFAULT_CERTIFICATE_DAYS);

        let mut hosts =
            vec![name, "localhost", "127.0.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"];
        hosts.extend(cluster["apiServer"]["certSANs"].items().iter().map(Json::text));
        hosts.extend(
            cluster["controlPlaneEndpoint"].text().rsplit_once(':').map(|(host, _)| host.trim_matches(['[', ']'])),
        );

        let serving = |ca: &str, common_name: &str| -> Result<Serving, Error> {
            let cert = self.text(&format!("{directory}/{ca}.crt"))?;
            let authority = Authority::from_pem(cert, self.text(&format!("{directory}/{ca}.key"))?)?;
            Ok(Serving { identity: authority.issue_server(common_name, &hosts, days)?, ca: cert.to_owned() })
        };
        let etcd = stacked.then(|| serving("etcd/ca", name)).transpose()?;
        Ok(Credentials { api_server: Some(serving("ca", "kube-apiserver")?), etcd })
    }
}
