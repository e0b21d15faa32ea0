//! Reading a file from an HTTP or HTTPS URL.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::proxy;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const GITHUB_FILES: &str = "raw.githubusercontent.com";

/// Stops once it has `limit` bytes. The status 404 is [`ErrorKind::NotFound`].
pub(super) async fn get(url: Url, limit: usize) -> io::Result<Vec<u8>> {
    let reading = async { body(follow(raw(url)).await?, limit).await };
    let late = |_| io::Error::other(format!("it did not arrive within {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, reading).await.map_err(late)?
}

/// The file itself, in place of GitHub's page about it.
fn raw(url: Url) -> Url {
    let segments: Vec<_> = url.path().split('/').collect();
    let file = match (url.host_str(), segments.as_slice()) {
        (Some("github.com" | "www.github.com"), ["", owner, repository, "blob", rest @ ..]) => {
            Url::parse(&format!("https://{GITHUB_FILES}/{owner}/{repository}/{}", rest.join("/"))).ok()
        }
        _ => None,
    };
    file.unwrap_or(url)
}

async fn follow(mut url: Url) -> io::Result<Response<Incoming>> {
    for _ in 0..=MAX_REDIRECTS {
        let response = ask(&url).await?;
        let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(target) = target else { return Ok(response) };
        url = redirected(&url, &String::from_utf8_lossy(target.as_bytes()))?;
    }
    Err(io::Error::other("it redirects without end"))
}

fn redirected(from: &Url, target: &str) -> io::Result<Url> {
    let to = from.join(target).ok().filter(|to| to.scheme() == "https" || to.scheme() == from.scheme());
    to.ok_or_else(|| io::Error::other("it redirects to an address that is not HTTPS"))
}

async fn body(response: Response<Incoming>, limit: usize) -> io::Result<Vec<u8>> {
    let (head, mut body) = response.into_parts();
    if head.status != StatusCode::OK {
        let kind = if head.status == StatusCode::NOT_FOUND { ErrorKind::NotFound } else { ErrorKind::Other };
        return Err(io::Error::new(kind, format!("the server answered {}", head.status)));
    }
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(frame) = body.frame().await
    {
        bytes.extend(frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
    }
    let is_html = head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if is_html && bytes.trim_ascii_start().starts_with(b"<") {
        return Err(io::Error::other("it is a web page. Use the address of the raw file"));
    }
    Ok(bytes)
}

async fn ask(url: &Url) -> io::Result<Response<Incoming>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let proxy = proxy::of(url, variable)?;
    let stream = dial(proxy.as_ref().unwrap_or(url)).await?;

    let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("capdock/", env!("CARGO_PKG_VERSION")));
    if let Some(credentials) = credentials(url, variable("GITHUB_TOKEN")) {
        request = request.header(AUTHORIZATION, credentials);
    }
    match (url.scheme(), &proxy) {
        ("http", None) => exchange(stream, request).await,
        ("http", Some(proxy)) => {
            let whole = url.origin().ascii_serialization() + &url[Position::BeforePath..Position::AfterQuery];
            exchange(stream, through(proxy, request.uri(whole))).await
        }
        (_, None) => exchange(secure(stream, url).await?, request).await,
        (_, Some(proxy)) => exchange(secure(tunnel(stream, proxy, url).await?, url).await?, request).await,
    }
}

/// GitHub's token goes to GitHub alone.
fn credentials(url: &Url, github_token: Option<String>) -> Option<String> {
    let is_github = url.scheme() == "https" && url.host_str() == Some(GITHUB_FILES);
    proxy::basic_credentials(url).or(github_token.filter(|_| is_github).map(|token| format!("token {token}")))
}

fn through(proxy: &Url, request: http::request::Builder) -> http::request::Builder {
    proxy::basic_credentials(proxy).into_iter().fold(request, |request, it| request.header(PROXY_AUTHORIZATION, it))
}

/// `host:port`.
fn address(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

async fn dial(url: &Url) -> io::Result<TcpStream> {
    let address = address(url);
    TcpStream::connect(&address).await.map_err(|error| io::Error::other(format!("cannot reach {address}: {error}")))
}

async fn tunnel(stream: TcpStream, proxy: &Url, url: &Url) -> io::Result<impl Connection + use<>> {
    let response = exchange(stream, through(proxy, Request::connect(address(url)).header(HOST, address(url)))).await?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("the proxy {} answered {}", address(proxy), response.status())));
    }
    hyper::upgrade::on(response).await.map(TokioIo::new).map_err(io::Error::other)
}

async fn secure<C: Connection>(stream: C, url: &Url) -> io::Result<impl Connection + use<C>> {
    let trust = rustls::ClientConfig::with_platform_verifier().map_err(io::Error::other)?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    TlsConnector::from(Arc::new(trust)).connect(ServerName::try_from(host).map_err(io::Error::other)?, stream).await
}

async fn exchange(stream: impl Connection, request: http::request::Builder) -> io::Result<Response<Incoming>> {
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut requests, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // It ends when the response is read or dropped.
    tokio::spawn(connection.with_upgrades());
    requests.send_request(request).await.map_err(io::Error::other)
}

trait Connection: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Connection for T {}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn a_github_page_stands_for_its_file() {
        let page = url("https://github.com/org/repo/blob/release/1.0/templates/a%20b.yaml?plain=1#L3");
        assert_eq!(raw(page).as_str(), "https://raw.githubusercontent.com/org/repo/release/1.0/templates/a%20b.yaml");
        for other in ["https://github.com/org/repo/releases/download/v1/a.yaml", "https://a.test/org/repo/blob/main/a"]
        {
            assert_eq!(raw(url(other)).as_str(), other);
        }
    }

    #[test]
    fn secrets_stay_with_their_host_and_https_stays_https() {
        let sent = |to: &Url| credentials(to, Some("t".into()));
        assert_eq!(sent(&url("https://raw.githubusercontent.com/a")).as_deref(), Some("token t"));
        assert_eq!(sent(&url("http://raw.githubusercontent.com/a")), None);

        let private = url("https://kim:pw@a.test/a");
        assert_eq!(sent(&redirected(&private, "/b").unwrap()).as_deref(), Some("Basic a2ltOnB3"));
        assert_eq!(sent(&redirected(&private, "https://b.test/a").unwrap()), None);
        assert!(redirected(&private, "http://a.test/a").is_err() && redirected(&private, "file:///a").is_err());
    }
}
