//! The embedded management API: etcd, kube-apiserver and kube-controller-manager, as plain containers.

mod credentials;
mod program;
mod spec;
mod trace;

use std::time::Duration;

use futures::future::try_join_all;
use kube::Client;
use tokio::sync::OnceCell;

use self::credentials::Credentials;
use self::program::{ETCD_DATA, Program};
use self::spec::Spec;
pub(crate) use self::trace::{api_server, home_id, is_serving, original_of, settings_of, stop_if_wiped};

use super::external::Context;
use super::route::{self, LOOPBACK};
use super::{Entry, Error, Home, Result, connection};
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::engine::Engine;
use crate::docker::image::Images;
use crate::docker::label::{self, Labels};
use crate::docker::network::Network;
use crate::host::{Progress, wait};

const FORMAT: &str = "1";
/// How many lines explain a container that has exited.
const LOG_TAIL: usize = 15;

const STARTING: &str = "Starting the management API";

/// Leaves out two start-up steps that take seconds, and that neither an administrator nor a CRD waits for.
const READY: &str = "/readyz?exclude=poststarthook/rbac/bootstrap-roles\
    &exclude=poststarthook/scheduling/bootstrap-system-priority-classes";

/// How often a wait for the API asks Docker whether it is in vain.
const CRASH_CHECK: Duration = Duration::from_secs(1);

pub(crate) struct EmbeddedApi<'a> {
    home: &'a Home,
    engine: &'a Engine,
    containers: Containers,
    id: &'a str,
    port: u16,
}

impl<'a> EmbeddedApi<'a> {
    pub(crate) fn new(home: &'a Home, engine: &'a Engine, id: &'a str, port: u16) -> Self {
        Self { home, engine, containers: Containers::new(engine), id, port }
    }

    /// The remembered port, unless another program has taken it while the API was down.
    pub(crate) async fn usable_port(&self) -> Result<u16> {
        match self.is_running(Program::ApiServer).await? {
            true => Ok(self.port),
            false => route::usable_port(self.engine, Some(self.port)).await,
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
        self.containers.create_volume(&self.volume(), self.labels()).await?;

        // Looked for only if a container is missing, since that may mean a pull or a build.
        let (images, chosen) = (Images::new(self.engine.clone()), OnceCell::new());
        // Labels cannot change, and `prune` looks for the home where they say that it is.
        let has_moved = trace::has_moved(self.home, self.engine, self.id).await?;
        let report = |line: &str| progress.step(line);
        let renew = async |program: Program| {
            let spec = self.spec(program, network, &credentials);
            // A container keeps nothing of value, so replacing one cures whatever keeps it from running.
            if !has_moved && self.find(program).await?.is_some_and(|it| it.is_active() && spec.describes(&it)) {
                return Ok::<_, Error>(None);
            }
            let images = chosen.get_or_try_init(|| images.api(&report)).await?;
            spec.replace(self.engine, program.image(images)).await.map(Some)
        };
        let launch = async |program| match renew(program).await? {
            Some(container) => self.containers.restart(&container).await.map_err(Error::from),
            None => Ok(()),
        };
        // The API server takes longer to get to etcd than etcd takes to start.
        tokio::try_join!(launch(Program::Etcd), launch(Program::ApiServer))?;
        Ok(tokio::try_join!(self.ready(), renew(Program::ControllerManager))?.0)
    }

    /// Starts the garbage collector. It looks for new kinds only every 30 seconds, so the CRDs must come first.
    pub(crate) async fn start_collector(&self) -> Result<()> {
        if !self.is_running(Program::ControllerManager).await? {
            self.containers.restart(&Container::called(&Program::ControllerManager.container(self.id))).await?;
        }
        Ok(())
    }

    /// Starts the containers that have stopped. `None` if that is not enough, and [`Self::start`] is needed.
    pub(crate) async fn wake(&self, progress: &dyn Progress) -> Result<Option<Client>> {
        let found = try_join_all(Program::ALL.map(|program| self.find(program))).await?;
        // A container that has never started may lack its files.
        let whole: Vec<_> = found.into_iter().flatten().filter(|it| it.life != Life::NeverStarted).collect();
        let [etcd, api_server, _] = whole.as_slice() else { return Ok(None) };
        if !self.has_kubeconfig().await {
            return Ok(None);
        }
        if !whole.iter().all(Container::is_active) {
            progress.step(STARTING);
        }
        for container in [etcd, api_server] {
            // Its port may have been taken, or its network pruned.
            if !container.is_active() && self.containers.restart(container).await.is_err() {
                return Ok(None);
            }
        }
        let client = self.ready().await?;
        Ok(self.start_collector().await.ok().map(|()| client))
    }

    /// Removes the containers, and with the volume every object.
    pub(crate) async fn remove(&self) -> Result<()> {
        self.containers
            .remove_and_wait(&Program::ALL.map(|program| Container::called(&program.container(self.id))))
            .await?;
        Ok(self.containers.remove_volume(&self.volume()).await?)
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
        let mut most_passed = 0;
        let is_ready = async || {
            let mut request = http::Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static(READY);
            let Err(refusal) = client.request_text(request).await else { return Ok::<_, Error>(true) };
            // It lists its checks, and marks those that pass.
            let passed = refusal.to_string().matches("[+]").count();
            if passed > most_passed {
                most_passed = passed;
                wait::advance();
            }
            Ok(false)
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
                if let Err(error) = self.require_running(program).await {
                    return error;
                }
            }
        }
    }

    fn spec<'n>(&self, program: Program, network: &'n Network, credentials: &Credentials) -> Spec<'n> {
        Spec {
            name: program.container(self.id),
            flags: program.flags(self.id),
            files: program.files(self.id, credentials),
            network,
            labels: self.labels(),
            volume: (program == Program::Etcd).then(|| format!("{}:{ETCD_DATA}", self.volume())),
            published: (program == Program::ApiServer).then_some(self.port),
        }
    }

    /// Fails, with the container's last output, unless it is running.
    async fn require_running(&self, program: Program) -> Result<()> {
        if self.is_running(program).await? {
            return Ok(());
        }
        let container = Container::called(&program.container(self.id));
        let output = self.containers.console_tail(&container, LOG_TAIL).await?;
        Err(Error::ContainerExited { container: container.name, output })
    }

    async fn is_running(&self, program: Program) -> Result<bool> {
        Ok(self.find(program).await?.is_some_and(|container| container.is_active()))
    }

    async fn find(&self, program: Program) -> Result<Option<Container>> {
        Ok(self.containers.named(&program.container(self.id)).await?)
    }

    fn volume(&self) -> String {
        Program::Etcd.container(self.id)
    }

    fn labels(&self) -> Labels {
        let path = self.home.path().to_string_lossy();
        label::set([(label::API_HOME, self.id), (label::API_HOME_PATH, &path), (label::API_FORMAT, FORMAT)])
    }
}
