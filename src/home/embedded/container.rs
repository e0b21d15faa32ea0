//! One container of the embedded API.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, EndpointSettings, HostConfig,
    HostConfigLogConfig, NetworkingConfig, PortBinding, RestartPolicy, RestartPolicyNameEnum,
};
use bollard::query_parameters::{
    CreateContainerOptions, LogsOptions, RemoveContainerOptions, RestartContainerOptions, StopContainerOptions,
    UploadToContainerOptions,
};
use futures::TryStreamExt;

use super::program::{API_PORT, ENVIRONMENT, FILES, Program};
use crate::docker::engine::{Engine, is_conflict, is_not_found};
use crate::docker::image;
use crate::docker::network::Network;
use crate::home::error::Doing;
use crate::home::route::LOOPBACK;
use crate::home::{Error, Result, wait};
use crate::host::digest;
use crate::pki::Sensitive;

/// Holds [`Spec::digest`].
const DIGEST_LABEL: &str = "capdock.api.spec-digest";

const LOG_TAIL: &str = "15";

/// All that decides how a container is made, but its image.
pub(super) struct Spec<'a> {
    pub(super) flags: Vec<String>,
    pub(super) files: Vec<(&'static str, Sensitive)>,
    pub(super) network: &'a Network,
    pub(super) labels: HashMap<String, String>,
    /// A volume, as `name:path`.
    pub(super) volume: Option<String>,
    /// The port of 127.0.0.1 that leads to the API server.
    pub(super) published: Option<u16>,
}

impl Spec<'_> {
    /// Tells whether a container that exists was made from this spec.
    fn digest(&self) -> String {
        digest(&(&self.flags, ENVIRONMENT, &self.files, &self.network.name, &self.volume, self.published))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// It may lack its files.
    NeverStarted,
    Running,
    /// Stopped, paused, or waiting to be restarted after a crash.
    Halted,
}

impl State {
    fn of(details: &ContainerInspectResponse) -> Self {
        match details.state.as_ref().and_then(|state| state.status) {
            Some(ContainerStateStatusEnum::CREATED) => Self::NeverStarted,
            Some(ContainerStateStatusEnum::RUNNING) => Self::Running,
            _ => Self::Halted,
        }
    }
}

pub(super) struct Container<'a> {
    engine: &'a Engine,
    name: String,
}

impl<'a> Container<'a> {
    pub(super) fn of(engine: &'a Engine, program: Program, home_id: &str) -> Self {
        Self { engine, name: program.container(home_id) }
    }

    /// `None` if it does not exist.
    pub(super) async fn state(&self) -> Result<Option<State>> {
        Ok(self.inspect().await?.as_ref().map(State::of))
    }

    pub(super) async fn is_running_as(&self, spec: &Spec<'_>) -> Result<bool> {
        let running = self.inspect().await?.filter(|details| State::of(details) == State::Running);
        Ok(running.and_then(|details| details.config?.labels?.remove(DIGEST_LABEL)) == Some(spec.digest()))
    }

    pub(super) async fn inspect(&self) -> Result<Option<ContainerInspectResponse>> {
        match self.engine.docker().inspect_container(&self.name, None).await {
            Err(error) if is_not_found(&error) => Ok(None),
            other => other.map(Some).doing(self.to("inspect")),
        }
    }

    /// Makes the container afresh, with its files, and does not start it.
    pub(super) async fn replace(&self, spec: &Spec<'_>, program: &image::Program) -> Result<()> {
        let attempt = async || {
            self.remove().await?;
            match self.create(spec, program).await {
                // The engine goes on with the request of a command that was killed.
                Err(Error::Docker { source, .. }) if is_conflict(&source) => Ok(false),
                other => other.map(|()| true),
            }
        };
        wait::until(&format!("Docker to {}", self.to("create")), wait::PATIENCE, attempt).await?;
        self.upload(&spec.files).await
    }

    async fn create(&self, spec: &Spec<'_>, program: &image::Program) -> Result<()> {
        let api_port = format!("{API_PORT}/tcp");
        let binding =
            |port: u16| PortBinding { host_ip: Some(LOOPBACK.to_string()), host_port: Some(port.to_string()) };
        // Unpinned, it could come back from a reboot with the address of a machine that has not started yet.
        let endpoint =
            EndpointSettings { ipam_config: spec.network.free_address(self.engine).await?, ..Default::default() };
        let mut labels = spec.labels.clone();
        labels.insert(DIGEST_LABEL.to_owned(), spec.digest());

        let body = ContainerCreateBody {
            image: Some(program.image.clone()),
            entrypoint: Some(vec![program.executable.clone()]),
            cmd: Some(spec.flags.clone()),
            env: Some(ENVIRONMENT.map(str::to_owned).into()),
            // Uploaded files and new volumes belong to root, whichever user the image names.
            user: Some("0".into()),
            labels: Some(labels),
            exposed_ports: spec.published.map(|_| vec![api_port.clone()]),
            networking_config: Some(NetworkingConfig {
                endpoints_config: Some([(spec.network.name.clone(), endpoint)].into()),
            }),
            host_config: Some(HostConfig {
                network_mode: Some(spec.network.name.clone()),
                binds: spec.volume.clone().map(|volume| vec![volume]),
                port_bindings: spec.published.map(|port| [(api_port, Some(vec![binding(port)]))].into()),
                restart_policy: Some(RestartPolicy {
                    name: Some(RestartPolicyNameEnum::UNLESS_STOPPED),
                    ..Default::default()
                }),
                log_config: Some(HostConfigLogConfig {
                    typ: Some("json-file".into()),
                    config: Some([("max-size".into(), "10m".into())].into()),
                }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let options = CreateContainerOptions { name: Some(self.name.clone()), ..Default::default() };
        self.engine.docker().create_container(Some(options), body).await.map(drop).doing(self.to("create"))
    }

    /// Copies rather than mounts, since the engine may not see this machine's files.
    async fn upload(&self, files: &[(&str, Sensitive)]) -> Result<()> {
        let upload = async {
            let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
            let body = bollard::body_full(archive(files)?.into());
            self.engine.docker().upload_to_container(&self.name, Some(options), body).await
        };
        upload.await.doing(self.to("copy certificates into"))
    }

    /// Unlike Docker's start, this also cuts short a pause, or the back-off after a crash.
    pub(super) async fn start(&self) -> Result<()> {
        let options = RestartContainerOptions { t: Some(0), ..Default::default() };
        self.engine.docker().restart_container(&self.name, Some(options)).await.doing(self.to("start"))
    }

    /// Docker does not start it again by itself.
    pub(super) async fn stop(&self) -> Result<()> {
        let options = StopContainerOptions { t: Some(0), ..Default::default() };
        match self.engine.docker().stop_container(&self.name, Some(options)).await {
            Err(error) if is_not_found(&error) => Ok(()),
            other => other.doing(self.to("stop")),
        }
    }

    /// Fails, with the container's last output, unless it is running.
    pub(super) async fn require_running(&self) -> Result<()> {
        if self.state().await? == Some(State::Running) {
            return Ok(());
        }
        let options = LogsOptions { stdout: true, stderr: true, tail: LOG_TAIL.into(), ..Default::default() };
        let lines = self.engine.docker().logs(&self.name, Some(options)).map_ok(|line| line.to_string());
        let output: String = lines.try_collect().await.doing(self.to("read the log of"))?;
        Err(Error::ContainerExited { container: self.name.clone(), output: output.trim_end().to_owned() })
    }

    pub(super) async fn remove(&self) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        let attempt = async || match self.engine.docker().remove_container(&self.name, Some(options.clone())).await {
            Err(error) if is_not_found(&error) => Ok(true),
            // Another removal is under way.
            Err(error) if is_conflict(&error) => Ok(false),
            other => other.map(|()| true).doing(self.to("remove")),
        };
        wait::until(&format!("Docker to {}", self.to("remove")), wait::PATIENCE, attempt).await
    }

    fn to(&self, verb: &str) -> String {
        format!("{verb} container {}", self.name)
    }
}

fn archive(files: &[(&str, Sensitive)]) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let content = content.expose().as_bytes();
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, format!("{}/{name}", FILES.trim_start_matches('/')), content)?;
    }
    archive.into_inner()
}
