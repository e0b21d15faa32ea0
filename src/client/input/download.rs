//! Reading a file from an HTTP or HTTPS URL.

use std::io::{self, ErrorKind};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode};
use url::{Host, Url};

use crate::object::explain;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const GITHUB_FILES: &str = "raw.githubusercontent.com";

/// Stops once it has `limit` bytes. The status 404 is [`ErrorKind::NotFound`].
pub(super) async fn get(url: Url, limit: usize) -> io::Result<Vec<u8>> {
    let reading = async { body(follow(raw(url)).await?, limit).await };
    let late = |_| io::Error::other(format!("it did not arrive within {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, reading).await.map_err(late)?
}

async fn body(mut response: Response, limit: usize) -> io::Result<Vec<u8>> {
    let status = response.status();
    if status != StatusCode::OK {
        let kind = if status == StatusCode::NOT_FOUND { ErrorKind::NotFound } else { ErrorKind::Other };
        return Err(io::Error::new(kind, format!("the server answered {status}")));
    }
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(in_plain_words)?
    {
        bytes.extend(chunk);
    }
    let is_html = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if is_html && bytes.trim_ascii_start().starts_with(b"<") {
        return Err(io::Error::other("it is a web page. Use the address of the raw file"));
    }
    Ok(bytes)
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

/// reqwest's own redirects would give the query to the next host as `Referer`, and the password if it redirects again.
async fn follow(mut url: Url) -> io::Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        let response = ask(&url).await.map_err(in_plain_words)?;
        let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(target) = target else { return Ok(response) };
        url = redirected(&url, &String::from_utf8_lossy(target.as_bytes()))?;
    }
    Err(io::Error::other("it redirects without end"))
}

async fn ask(url: &Url) -> reqwest::Result<Response> {
    let agent = concat!("capdock/", env!("CARGO_PKG_VERSION"));
    let client = Client::builder().user_agent(agent).redirect(Policy::none());
    // Go's programs, such as clusterctl, never take a proxy to this machine.
    let client = if is_loopback(url) { client.no_proxy() } else { client };
    let token = std::env::var("GITHUB_TOKEN").ok().filter(|token| !token.is_empty() && takes_github_token(url));
    token.into_iter().fold(client.build()?.get(url.clone()), |request, token| request.bearer_auth(token)).send().await
}

fn redirected(from: &Url, target: &str) -> io::Result<Url> {
    let to = from.join(target).ok().filter(|to| to.scheme() == "https" || to.scheme() == from.scheme());
    to.ok_or_else(|| io::Error::other("it redirects to an address that is not HTTPS"))
}

fn takes_github_token(url: &Url) -> bool {
    url.scheme() == "https" && url.host_str() == Some(GITHUB_FILES) && url.username().is_empty()
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// The error's own text quotes the URL, whose query may be a secret, and hides the cause.
fn in_plain_words(error: reqwest::Error) -> io::Error {
    let unreached = error.url().filter(|_| error.is_connect()).map(|url| url.origin().ascii_serialization());
    let cause = explain(&error.without_url());
    io::Error::other(match unreached {
        Some(server) => format!("cannot reach {server}, or the proxy for it: {cause}"),
        None => cause,
    })
}

#[cfg(test)]
mod tests {
    use axum::extract::Request;
    use axum::response::{IntoResponse, Redirect};
    use tokio::net::TcpListener;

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
    fn the_token_goes_only_to_github_and_https_stays_https() {
        let takes = ["https://raw.githubusercontent.com/a", "http://raw.githubusercontent.com/a", "https://a.test/a"];
        assert_eq!(takes.map(|to| takes_github_token(&url(to))), [true, false, false]);

        let targets = ["https://b.test/a", "http://a.test/a", "file:///a"];
        assert_eq!(targets.map(|to| redirected(&url("https://a.test/a"), to).is_ok()), [true, false, false]);
    }

    /// A server that sends `/go/TARGET` on to the target, and otherwise answers with the secrets that it was sent.
    async fn serve() -> String {
        let answer = async |request: Request| match request.uri().path().strip_prefix("/go/") {
            Some(target) => Redirect::to(target).into_response(),
            None => format!("{:?}", ["authorization", "referer"].map(|it| request.headers().get(it))).into_response(),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        address
    }

    #[tokio::test]
    async fn a_password_and_a_query_stay_with_their_server() {
        let (ours, other) = tokio::join!(serve(), serve());
        let sent = async |path: String| {
            let from = url(&format!("http://kim:pw@{ours}/go/{path}?token=secret"));
            String::from_utf8(get(from, 1000).await.unwrap()).unwrap()
        };

        assert_eq!(sent("/file".into()).await, r#"[Some("Basic a2ltOnB3"), None]"#);
        assert_eq!(sent(format!("http://{other}/file")).await, "[None, None]");
        assert_eq!(sent(format!("http://{other}/go//file")).await, "[None, None]");
    }
}
