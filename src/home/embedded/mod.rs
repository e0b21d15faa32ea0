//! The embedded management API: etcd, kube-apiserver and kube-controller-manager, as plain containers.

mod container;
mod credentials;
mod program;
mod trace;

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::RemoveVolumeOptions;
use futures::future::try_join_all;
use kube::Client;
use tokio::sync::OnceCell;

use self::container::{Container, Spec, State};
use self::credentials::Credentials;
use self::program::{ETCD_DATA, Program};
pub(crate) use self::trace::{api_server, home_id, is_serving, original_of, settings_of, stop_if_wiped};
use super::error::Doing;
use super::external::Context;
use super::route::{self, LOOPBACK};
use super::{Entry, Error, Home, Result, connection, wait};
use crate::docker::engine::{Engine, is_not_found};
use crate::docker::image::Images;
use crate::docker::network::Network;
use crate::host::Progress;

/// The containers and the volume name their home, so that leftovers can be traced when that is gone.
pub(crate) const ID_LABEL: &str = "capdock.api.home";
pub(crate) const PATH_LABEL: &str = "capdock.api.home-path";
const FORMAT_LABEL: (&str, &str) = ("capdock.api.format", "1");

const STARTING: &str = "Starting the management API";

/// Leaves out two start-up steps that take seconds, and that neither an administrator nor a CRD waits for.
const READY: &str = "/readyz?exclude=poststarthook/rbac/bootstrap-roles\
    &exclude=poststarthook/scheduling/bootstrap-system-priority-classes";

/// How often a wait for the API asks Docker whether it is in vain.
const CRASH_CHECK: Duration = Duration::from_secs(1);

pub(crate) struct EmbeddedApi<'a> {
    home: &'a Home,
    engine: &'a Engine,
    id: &'a str,
    port: u16,
}

impl<'a> EmbeddedApi<'a> {
    pub(crate) fn new(home: &'a Home, engine: &'a Engine, id: &'a str, port: u16) -> Self {
        Self { home, engine, id, port }
    }

    /// The remembered port, unless another program has taken it while the API was down.
    pub(crate) async fn usable_port(&self) -> Result<u16> {
        match self.state(Program::ApiServer).await? {
            Some(State::Running) => Ok(self.port),
            _ => route::usable_port(self.engine, LOOPBACK, Some(self.port)).await,
        }
    }

    /// Whether [`Self::start`] is due even if the API runs: its certificates end soon, or the home has moved.
    pub(crate) async fn is_outdated(&self) -> Result<bool> {
        // Damaged credentials keep no running API from working.
        let are_due = Credentials::load(self.home).ok().flatten().is_some_and(|stored| stored.are_due());
        Ok(are_due || trace::has_moved(self.home, self.engine, self.id).await?)
    }

    /// Makes whatever is missing or outdated, and waits until the API is ready. [`Self::start_collector`] must follow.
    pub(crate) async fn start(&self, network: &Network, progress: &dyn Progress) -> Result<Client> {
        let credentials = Credentials::load_or_generate(self.home, self.id)?;
        let kubeconfig = credentials.kubeconfig(&LOOPBACK.to_string(), self.port);
        self.home.write(Entry::Kubeconfig, kubeconfig.expose().as_bytes())?;

        progress.step(STARTING);
        let volume =
            VolumeCreateRequest { name: Some(self.volume()), labels: Some(self.labels()), ..Default::default() };
        self.engine.docker().create_volume(volume).await.doing(format!("create volume {}", self.volume()))?;

        // Looked for only if a container is missing, since that may mean a pull or a build.
        let (images, chosen) = (Images::new(self.engine.clone()), OnceCell::new());
        // Labels cannot change, and `prune` looks for the home where they say that it is.
        let has_moved = trace::has_moved(self.home, self.engine, self.id).await?;
        let report = |line: &str| progress.step(line);
        let renew = async |program: Program| {
            let (container, spec) = (self.container(program), self.spec(program, network, &credentials));
            // A container keeps nothing of value, so replacing one cures whatever keeps it from running.
            if !has_moved && container.is_running_as(&spec).await? {
                return Ok::<_, Error>(None);
            }
            let images = chosen.get_or_try_init(|| images.api(&report)).await?;
            container.replace(&spec, program.image(images)).await.map(|()| Some(container))
        };
        let launch = async |program| match renew(program).await? {
            Some(container) => container.start().await,
            None => Ok(()),
        };
        // The API server takes longer to get to etcd than etcd takes to start.
        tokio::try_join!(launch(Program::Etcd), launch(Program::ApiServer))?;
        Ok(tokio::try_join!(self.ready(), renew(Program::ControllerManager))?.0)
    }

    /// Starts the garbage collector. It looks for new kinds only every 30 seconds, so the CRDs must come first.
    pub(crate) async fn start_collector(&self) -> Result<()> {
        match self.state(Program::ControllerManager).await? {
            Some(State::Running) => Ok(()),
            _ => self.container(Program::ControllerManager).start().await,
        }
    }

    /// Starts the containers that have stopped. `None` if that is not enough, and [`Self::start`] is needed.
    pub(crate) async fn wake(&self, progress: &dyn Progress) -> Result<Option<Client>> {
        let states = try_join_all(Program::ALL.map(|program| self.state(program))).await?;
        let whole = states.iter().all(|state| matches!(state, Some(State::Running | State::Halted)));
        if !whole || !self.has_kubeconfig().await {
            return Ok(None);
        }
        if states.contains(&Some(State::Halted)) {
            progress.step(STARTING);
        }
        for (program, state) in [Program::Etcd, Program::ApiServer].into_iter().zip(states) {
            // Its port may have been taken, or its network pruned.
            if state == Some(State::Halted) && self.container(program).start().await.is_err() {
                return Ok(None);
            }
        }
        let client = self.ready().await?;
        Ok(self.start_collector().await.ok().map(|()| client))
    }

    /// Removes the containers, and with the volume every object.
    pub(crate) async fn remove(&self) -> Result<()> {
        try_join_all(Program::ALL.map(|program| async move { self.container(program).remove().await })).await?;
        match self.engine.docker().remove_volume(&self.volume(), None::<RemoveVolumeOptions>).await {
            Err(error) if is_not_found(&error) => Ok(()),
            other => other.doing(format!("remove volume {}", self.volume())),
        }
    }

    /// Whether the home's kubeconfig can be read, and still leads here.
    async fn has_kubeconfig(&self) -> bool {
        let server = Context::of(self.home).ok().and_then(|context| context.server());
        server.is_some_and(|server| connection::is_loopback(&server) && server.port_u16() == Some(self.port))
            && connection::from_file(&self.home.kubeconfig_path()).await.is_ok()
    }

    async fn ready(&self) -> Result<Client> {
        let client = connection::from_file(&self.home.kubeconfig_path()).await?;
        let what = format!("the management API; see `docker logs {}`", Program::ApiServer.container(self.id));
        let is_ready = async || {
            let mut request = http::Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static(READY);
            Ok(client.request_text(request).await.is_ok())
        };
        tokio::select! {
            ready = wait::until(&what, wait::PATIENCE, is_ready) => ready?,
            crash = self.crash() => return Err(crash),
        }
        Ok(client)
    }

    /// Returns when etcd or the API server exits.
    async fn crash(&self) -> Error {
        loop {
            tokio::time::sleep(CRASH_CHECK).await;
            for program in [Program::Etcd, Program::ApiServer] {
                if let Err(error) = self.container(program).require_running().await {
                    return error;
                }
            }
        }
    }

    fn spec<'n>(&self, program: Program, network: &'n Network, credentials: &Credentials) -> Spec<'n> {
        Spec {
            flags: program.flags(self.id),
            files: program.files(self.id, credentials),
            network,
            labels: self.labels(),
            volume: (program == Program::Etcd).then(|| format!("{}:{ETCD_DATA}", self.volume())),
            published: (program == Program::ApiServer).then_some(self.port),
        }
    }

    async fn state(&self, program: Program) -> Result<Option<State>> {
        self.container(program).state().await
    }

    fn container(&self, program: Program) -> Container<'a> {
        Container::of(self.engine, program, self.id)
    }

    fn volume(&self) -> String {
        Program::Etcd.container(self.id)
    }

    fn labels(&self) -> HashMap<String, String> {
        let path = self.home.path().to_string_lossy();
        let labels = [(ID_LABEL, self.id), (PATH_LABEL, &path), FORMAT_LABEL];
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }
}
