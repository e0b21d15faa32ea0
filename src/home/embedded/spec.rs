//! How one container of the embedded API is made.

use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, HostConfig, HostConfigLogConfig, RestartPolicy, RestartPolicyNameEnum,
};

use super::program::{API_PORT, FILES, GOGC, environment};
use crate::docker::config::base_config;
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::Engine;
use crate::docker::image;
use crate::docker::label::{self, Labels};
use crate::docker::network::Network;
use crate::home::{Error, Result};
use crate::host::{digest, wait};
use crate::pki::Sensitive;

/// All that decides how a container is made, but its image.
pub(super) struct Spec<'a> {
    pub(super) name: String,
    pub(super) flags: Vec<String>,
    pub(super) files: Vec<(&'static str, Sensitive)>,
    pub(super) network: &'a Network,
    pub(super) labels: Labels,
    /// A volume, as `name:path`.
    pub(super) volume: Option<String>,
    /// The port of 127.0.0.1 that leads to the API server.
    pub(super) published: Option<u16>,
}

impl Spec<'_> {
    /// Whether the container was made from this spec.
    pub(super) fn describes(&self, container: &Container) -> bool {
        container.label(label::API_SPEC_DIGEST) == Some(&self.digest())
    }

    fn digest(&self) -> String {
        digest(&(&self.flags, GOGC, &self.files, &self.network.name, &self.volume, self.published))
    }

    /// Makes the container afresh, with its files, and does not start it.
    pub(super) async fn replace(&self, engine: &Engine, program: &image::Program) -> Result<Container> {
        let env = environment()?;
        let (containers, container) = (Containers::new(engine), Container::called(&self.name));
        let is_created = async || {
            containers.remove_and_wait(std::slice::from_ref(&container)).await?;
            // Unpinned, it could come back from a reboot with the address of a machine that has not started yet.
            let address = self.network.free_address(engine).await?;
            let config = ContainerCreateBody { env: Some(env.clone()), ..self.config(program, address) };
            match containers.create(&self.name, config).await {
                // The engine goes on with the request of a command that was killed.
                Err(error) if error.is_conflict() => Ok(false),
                created => created.map(|_| true).map_err(Error::from),
            }
        };
        wait::until(&format!("Docker to create container {}", self.name), wait::PATIENCE, is_created).await?;

        // They are copied rather than mounted, since the engine may not see this machine's files.
        let files: Vec<_> = self.files.iter().map(|(name, text)| (format!("{FILES}/{name}"), text.expose())).collect();
        containers.write_files(&container, &files, 0o600).await?;
        Ok(container)
    }

    fn config(&self, program: &image::Program, address: Option<EndpointIpamConfig>) -> ContainerCreateBody {
        let mut labels = self.labels.clone();
        labels.insert(label::API_SPEC_DIGEST.to_owned(), self.digest());
        let log = HostConfigLogConfig {
            typ: Some("json-file".into()),
            config: Some([("max-size".into(), "10m".into())].into()),
        };
        let host =
            HostConfig { binds: self.volume.clone().map(|it| vec![it]), log_config: Some(log), ..Default::default() };
        let ports = Vec::from_iter(self.published.map(|port| (API_PORT, port)));

        let mut config = ContainerCreateBody {
            entrypoint: Some(vec![program.executable.clone()]),
            cmd: Some(self.flags.clone()),
            // Uploaded files and new volumes belong to root, whichever user the image names.
            user: Some("0".into()),
            ..base_config(&self.name, &program.image, labels, (self.network, address), &ports, host)
        };
        let policy = RestartPolicy { name: Some(RestartPolicyNameEnum::UNLESS_STOPPED), maximum_retry_count: None };
        config.host_config.get_or_insert_default().restart_policy = Some(policy);
        config
    }
}
