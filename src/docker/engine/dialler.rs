//! Opens connections to the engine: through a socket, TCP, TLS or SSH.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::connect::{Connected, Connection};
use rustix::net::sockopt;
use rustls::ClientConfig;
use rustls::client::Resumption;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;
use url::Url;

use super::endpoint::Endpoint;
use crate::host::file::if_present;
use crate::pki::{Identity, Sensitive, tls};
use crate::render::shell::quote;

/// A stream of events is quiet for hours, so nothing else would show that the way to the engine is gone.
const PROBE_WHEN_QUIET: Duration = Duration::from_secs(15);
/// From ten logins at once, sshd drops some by default.
static LOGINS: Semaphore = Semaphore::const_new(6);
const LOGIN_TIME: Duration = Duration::from_secs(5);

pub(super) trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

impl Connection for Box<dyn Wire> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Dialler {
    Socket(PathBuf),
    Tcp {
        host: String,
        port: u16,
        tls: Option<Arc<ClientConfig>>,
    },
    /// The arguments of `ssh`.
    Ssh(Vec<String>),
}

impl Dialler {
    /// The error says why the endpoint cannot be used.
    pub(super) fn to(endpoint: &Endpoint) -> Result<Self, String> {
        if let Some(path) = endpoint.address.strip_prefix("unix://") {
            return Ok(Self::Socket(path.into()));
        }
        let unknown = || "expected unix://PATH, tcp://HOST:PORT or ssh://USER@HOST".to_owned();
        let url = Url::parse(&endpoint.address).map_err(|_| unknown())?;
        let host = endpoint.host().ok_or_else(unknown)?.trim_matches(['[', ']']).to_owned();
        match url.scheme() {
            "tcp" | "http" | "https" => {
                let tls = endpoint.certificates.as_deref().map(client_in).transpose()?;
                let usual_port = if tls.is_some() { 2376 } else { 2375 };
                Ok(Self::Tcp { host, port: url.port_or_known_default().unwrap_or(usual_port), tls })
            }
            "ssh" => Ok(Self::Ssh(ssh_arguments(&url, host))),
            _ => Err(unknown()),
        }
    }

    pub(super) async fn dial(self) -> io::Result<Box<dyn Wire>> {
        match self {
            Self::Socket(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Self::Tcp { host, port, tls } => {
                let stream = TcpStream::connect((host.as_str(), port)).await?;
                stream.set_nodelay(true)?;
                sockopt::set_socket_keepalive(&stream, true)?;
                sockopt::set_tcp_keepidle(&stream, PROBE_WHEN_QUIET)?;
                sockopt::set_tcp_keepintvl(&stream, PROBE_WHEN_QUIET)?;
                let Some(tls) = tls else { return Ok(Box::new(stream)) };
                Ok(Box::new(TlsConnector::from(tls).connect(host.try_into().map_err(io::Error::other)?, stream).await?))
            }
            Self::Ssh(arguments) => {
                let login = LOGINS.acquire().await;
                // Unlike two pipes, a socket can be closed in one direction through the handle that the client has.
                let (near, far) = std::os::unix::net::UnixStream::pair()?;
                let (input, output) = (OwnedFd::from(far.try_clone()?), OwnedFd::from(far));
                Command::new("ssh").args(arguments).stdin(input).stdout(output).stderr(Stdio::null()).spawn()?;
                near.set_nonblocking(true)?;
                let watched = UnixStream::from_std(near.try_clone()?)?;
                tokio::spawn(async move {
                    let _ = tokio::time::timeout(LOGIN_TIME, watched.readable()).await;
                    drop(login);
                });
                Ok(Box::new(UnixStream::from_std(near)?))
            }
        }
    }

    /// Why no connection can be had, if none can. The client reports every such failure in the same words.
    pub(super) async fn obstacle(&self) -> Option<io::Error> {
        let Self::Ssh(arguments) = self else { return self.clone().dial().await.err() };
        match Command::new("ssh").args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await {
            Ok(ended) if ended.status.success() => None,
            Ok(ended) => Some(io::Error::other(String::from_utf8_lossy(&ended.stderr).trim().to_owned())),
            Err(error) => Some(io::Error::other(format!("cannot run ssh: {error}"))),
        }
    }
}

fn client_in(folder: &Path) -> Result<Arc<ClientConfig>, String> {
    let read = |name| {
        let path = folder.join(name);
        if_present(std::fs::read_to_string(&path)).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let ca = read("ca.pem")?.ok_or_else(|| format!("there is no ca.pem in {}", folder.display()))?;
    let identity =
        read("cert.pem")?.zip(read("key.pem")?).map(|(cert, key)| Identity { cert, key: Sensitive::new(key) });
    let client = tls::client(&ca, identity.as_ref());
    let mut client = client.map_err(|error| format!("the certificates in {}: {error}", folder.display()))?;
    // `docker` resumes no session, so nobody notices a proxy that fails at it.
    Arc::make_mut(&mut client).resumption = Resumption::disabled();
    Ok(client)
}

/// The command that `docker` itself runs there. Nobody is asked for a password, since the daemon has no terminal.
fn ssh_arguments(url: &Url, host: String) -> Vec<String> {
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut arguments = Vec::from(["-T", "-oBatchMode=yes", "-oConnectTimeout=30"].map(String::from));
    arguments.push(format!("-oServerAliveInterval={}", PROBE_WHEN_QUIET.as_secs()));
    arguments.extend((!url.username().is_empty()).then(|| format!("-l{}", decoded(url.username()))));
    arguments.extend(url.port().map(|port| format!("-p{port}")));
    let socket = match url.path() {
        "" | "/" => String::new(),
        path => format!("--host {} ", quote(&format!("unix://{}", decoded(path)))),
    };
    arguments.extend(["--".to_owned(), host, format!("docker {socket}system dial-stdio")]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialler(address: &str) -> Result<Dialler, String> {
        Dialler::to(&Endpoint::locate(|name| (name == "DOCKER_HOST").then(|| address.to_owned())).unwrap())
    }

    #[test]
    fn the_parts_of_an_ssh_address_stay_text() {
        let cases = [
            ("ssh://lab", "--|lab|docker system dial-stdio"),
            ("ssh://a%40b@[::1]:2222/", "-la@b|-p2222|--|::1|docker system dial-stdio"),
            ("ssh://-oa/run/$(b).sock", "--|-oa|docker --host 'unix:///run/$(b).sock' system dial-stdio"),
        ];
        for (address, expected) in cases {
            let Ok(Dialler::Ssh(arguments)) = dialler(address) else { panic!("{address}") };
            assert_eq!(arguments[4..].join("|"), expected);
        }
    }

    #[test]
    fn a_tcp_address_has_dockers_port_by_default_and_any_other_form_is_refused() {
        assert!(matches!(dialler("tcp://docker"), Ok(Dialler::Tcp { port: 2375, tls: None, .. })));
        for address in ["npipe:////./pipe/docker", "fd://", "docker", "tcp://"] {
            assert!(dialler(address).unwrap_err().starts_with("expected unix://"), "{address}");
        }
    }
}
