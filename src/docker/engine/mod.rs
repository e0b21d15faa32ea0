//! Finding the Docker engine, and what kind of engine it is.

mod dialler;
mod endpoint;
mod transport;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use bollard::{Docker, errors::Error as DockerError, models::SystemInfo};

use self::dialler::Dialler;
use self::endpoint::Endpoint;
pub(super) use self::transport::Transport;

/// How long an engine may take to describe itself before it counts as hung. Podman first has to start.
const GREETING_DEADLINE: Duration = Duration::from_secs(60);
/// The first release that can give a container its own cgroup namespace.
const OLDEST_DOCKER: (u64, u64) = (20, 10);
/// The first release that can change a container's restart policy.
const OLDEST_PODMAN: (u64, u64) = (5, 1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum EngineError {
    #[error(
        "Docker is not running at {endpoint}. Install it, start it with `{}`, or choose another engine with \
         DOCKER_HOST or `docker context use`",
        endpoint.starter()
    )]
    NotRunning { endpoint: Endpoint },
    #[error(
        "no permission to use Docker at {endpoint}. Join the socket's group with `sudo usermod -aG docker $USER`, \
         then log in again"
    )]
    NoPermission { endpoint: Endpoint },
    #[error("Docker at {endpoint} does not answer: {reason}. Restart it, and check that `docker info` works")]
    NoAnswer { endpoint: Endpoint, reason: String },
    #[error("cannot use Docker at {endpoint}: {reason}")]
    Unusable { endpoint: Endpoint, reason: String },
    #[error(
        "the Docker context {name:?} is not among those in {}. Choose another with `docker context use`, or set \
         DOCKER_HOST",
        folder.display()
    )]
    UnknownContext { name: String, folder: PathBuf },
}

/// A connection to an engine that can run nodes. Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Engine {
    docker: Docker,
    pub(super) transport: Transport,
    facts: Arc<Facts>,
}

/// What the engine said about itself when the connection was made.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Facts {
    /// Its address, and what named that.
    pub(crate) endpoint: String,
    /// The host that its address names, if any.
    pub(crate) host: Option<String>,
    pub(crate) podman: bool,
    pub(crate) version: String,
    /// It runs on this very machine, whose limits, disks and routes are therefore its own.
    pub(crate) is_here: bool,
    /// Where it keeps images and volumes.
    pub(crate) data_folder: String,
    pub(crate) cgroup_v1: bool,
    /// The cgroup controllers that a kubelet needs, and that the engine cannot use.
    pub(crate) missing_cgroups: Vec<&'static str>,
    /// Containers run in a virtual machine, and know this one as `host.docker.internal`.
    pub(crate) desktop: bool,
    pub(crate) rootless: bool,
    pub(crate) userns_remap: bool,
    pub(crate) selinux: bool,
    pub(crate) storage_driver: String,
    /// The file system under the storage driver, such as `extfs` or `btrfs`. Empty if the driver does not say.
    pub(crate) backing_filesystem: String,
    pub(crate) cpus: u64,
    pub(crate) memory_bytes: u64,
}

impl Facts {
    /// The engine's resolver also knows each container on this network as `<name>.<domain>`.
    pub(crate) fn domain_of<'a>(&self, network: &'a str) -> &'a str {
        if self.podman { "dns.podman" } else { network }
    }
}

impl Engine {
    /// Connects to the engine that the `docker` command would use.
    pub(crate) async fn connect() -> Result<Self, EngineError> {
        Self::at(Endpoint::locate(|name| std::env::var(name).ok())?).await
    }

    async fn at(endpoint: Endpoint) -> Result<Self, EngineError> {
        let unusable = |reason| EngineError::Unusable { endpoint: endpoint.clone(), reason };
        let dialler = Dialler::to(&endpoint).map_err(unusable)?;
        let transport = Transport::new(dialler.clone());
        let docker = transport.docker().map_err(|error| unusable(error.to_string()))?;
        let info = match tokio::time::timeout(GREETING_DEADLINE, docker.info()).await {
            Ok(Ok(info)) => info,
            Ok(Err(error)) => return Err(silence(endpoint, dialler.obstacle().await, &error)),
            Err(_) => {
                let reason = format!("no reply in {} s", GREETING_DEADLINE.as_secs());
                return Err(EngineError::NoAnswer { endpoint, reason });
            }
        };
        let (host, podman) = (endpoint.host(), transport.dialect.is_podman());
        if let Some(reason) = obstacle(&info, podman) {
            return Err(unusable(reason));
        }
        let facts = Facts { endpoint: endpoint.to_string(), host, podman, ..Facts::from(&info) };
        Ok(Self { docker, transport, facts: Arc::new(facts) })
    }

    pub(crate) fn docker(&self) -> &Docker {
        &self.docker
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.facts
    }

    /// In Docker's API, a rootless Podman denies controllers that it has. Its own is right, but too slow for every command.
    pub(crate) async fn checked_facts(&self) -> Facts {
        let mut facts = self.facts().clone();
        if facts.podman && !facts.missing_cgroups.is_empty() {
            let info = self.transport.get("/libpod/info").await.unwrap_or_default();
            let controllers = info["host"]["cgroupControllers"].as_array();
            facts.missing_cgroups.retain(|&name| controllers.is_some_and(|all| all.iter().all(|it| it != name)));
        }
        facts
    }
}

pub(crate) fn is_not_found(error: &DockerError) -> bool {
    matches!(error, DockerError::DockerResponseServerError { status_code: 404, .. })
}

pub(crate) fn is_conflict(error: &DockerError) -> bool {
    matches!(error, DockerError::DockerResponseServerError { status_code: 409, .. })
}

/// What to say where a call failed because the engine went away.
fn loss(error: &DockerError) -> Option<&'static str> {
    let is_lost = match error {
        DockerError::HyperLegacyError { .. } | DockerError::HyperResponseError { .. } => true,
        DockerError::IOError { err } => err.get_ref().is_some_and(|cause| cause.is::<hyper::Error>()),
        _ => false,
    };
    is_lost.then_some("the connection to Docker is lost (does `docker info` work?)")
}

/// Why a call failed, in the engine's own words where there are any.
pub(crate) fn explain(error: &DockerError) -> String {
    match error {
        DockerError::DockerResponseServerError { message, .. } => message.trim_end().to_owned(),
        other => loss(other).map_or_else(|| other.to_string(), str::to_owned),
    }
}

/// Why the first request failed. `obstacle` is what kept another connection from being made, if anything did.
fn silence(endpoint: Endpoint, obstacle: Option<io::Error>, error: &DockerError) -> EngineError {
    match obstacle.as_ref().map(io::Error::kind) {
        Some(io::ErrorKind::PermissionDenied) => EngineError::NoPermission { endpoint },
        Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => EngineError::NotRunning { endpoint },
        _ => {
            EngineError::NoAnswer { endpoint, reason: obstacle.map_or_else(|| error.to_string(), |it| it.to_string()) }
        }
    }
}

/// Why nodes cannot run on this engine, and what to do about it.
fn obstacle(info: &SystemInfo, is_podman: bool) -> Option<String> {
    let version = info.server_version.as_deref().unwrap_or_default();
    let mut numbers = version.split('.').map_while(|number| number.parse::<u64>().ok());
    let (name, oldest) = if is_podman { ("Podman", OLDEST_PODMAN) } else { ("Docker Engine", OLDEST_DOCKER) };
    if info.os_type.as_deref().is_some_and(|os| os != "linux") {
        Some("it does not run Linux containers. Switch it to Linux containers".into())
    } else if numbers.next().zip(numbers.next()).is_some_and(|release| release < oldest) {
        Some(format!("its version is {version}, and capdock needs {name} {}.{} or later", oldest.0, oldest.1))
    } else {
        None
    }
}

/// Options look like `name=seccomp,profile=default`.
fn has_security_option(info: &SystemInfo, name: &str) -> bool {
    let mut settings = info.security_options.iter().flatten().flat_map(|option| option.split(','));
    settings.any(|setting| setting.strip_prefix("name=") == Some(name))
}

impl From<&SystemInfo> for Facts {
    fn from(info: &SystemInfo) -> Self {
        let count = |value: Option<i64>| value.and_then(|value| u64::try_from(value).ok()).unwrap_or_default();
        let backing_filesystem = info.driver_status.iter().flatten().find_map(|row| match row.as_slice() {
            [name, value] if name == "Backing Filesystem" => Some(value.clone()),
            _ => None,
        });
        let controllers = [("cpu", info.cpu_shares), ("memory", info.memory_limit), ("pids", info.pids_limit)];
        // Off Linux, every engine is in a virtual machine, whoever made it.
        let desktop = !cfg!(target_os = "linux")
            || info.operating_system.as_deref().is_some_and(|system| system.contains("Docker Desktop"));
        Self {
            is_here: !desktop && info.name.as_deref() == rustix::system::uname().nodename().to_str().ok(),
            version: info.server_version.clone().unwrap_or_default(),
            data_folder: info.docker_root_dir.clone().unwrap_or_default(),
            cgroup_v1: info.cgroup_version == Some(bollard::models::SystemInfoCgroupVersionEnum::_1),
            missing_cgroups: controllers.iter().filter(|(_, has)| *has == Some(false)).map(|(name, _)| *name).collect(),
            desktop,
            rootless: has_security_option(info, "rootless"),
            userns_remap: has_security_option(info, "userns"),
            selinux: has_security_option(info, "selinux"),
            storage_driver: info.driver.clone().unwrap_or_default(),
            backing_filesystem: backing_filesystem.unwrap_or_default(),
            cpus: count(info.ncpu),
            memory_bytes: count(info.mem_total),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn info(fields: Value) -> SystemInfo {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn facts_come_from_the_engines_description() {
        let facts = Facts::from(&info(json!({
            "OperatingSystem": "Docker Desktop",
            "SecurityOptions": ["name=seccomp,profile=builtin", "name=userns"],
            "Driver": "overlay2",
            "DriverStatus": [["Supports d_type", "true"], ["Backing Filesystem", "btrfs"]],
            "NCPU": 8,
            "MemTotal": 1024,
        })));
        let expected = Facts {
            desktop: true,
            userns_remap: true,
            storage_driver: "overlay2".into(),
            backing_filesystem: "btrfs".into(),
            cpus: 8,
            memory_bytes: 1024,
            ..Facts::default()
        };
        assert_eq!(facts, expected);
    }

    #[test]
    fn an_engine_that_cannot_run_nodes_is_refused_with_the_reason() {
        let cases = [
            (json!({"OSType": "linux", "ServerVersion": "20.10.24+dfsg1"}), false, None),
            (json!({"ServerVersion": "dev"}), false, None),
            (json!({"ServerVersion": "5.4.2"}), true, None),
            (json!({"OSType": "windows"}), false, Some("Linux containers")),
            (json!({"ServerVersion": "19.03.1"}), false, Some("Docker Engine 20.10 or later")),
            (json!({"ServerVersion": "4.9.3"}), true, Some("Podman 5.1 or later")),
        ];
        for (fields, is_podman, advice) in cases {
            match (obstacle(&info(fields.clone()), is_podman), advice) {
                (Some(reason), Some(advice)) => assert!(reason.contains(advice), "{reason}"),
                (reason, advice) => assert_eq!(reason.as_deref(), advice, "{fields}"),
            }
        }
    }

    #[tokio::test]
    async fn a_missing_socket_means_that_docker_is_not_running() {
        let folder = tempfile::tempdir().unwrap();
        let address = format!("unix://{}/docker.sock", folder.path().display());
        let endpoint = Endpoint::locate(|name| (name == "DOCKER_HOST").then(|| address.clone())).unwrap();
        let message = Engine::at(endpoint).await.unwrap_err().to_string();
        assert!(message.starts_with(&format!("Docker is not running at {address} (from DOCKER_HOST)")), "{message}");
    }
}
