//! Reading a file from an HTTP or HTTPS URL.

use std::io::{self, ErrorKind};
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, Response, StatusCode};
use url::{Host, Url};

use crate::object::explain;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const GITHUB_FILES: &str = "raw.githubusercontent.com";

/// Stops once it has `limit` bytes. The status 404 is [`ErrorKind::NotFound`].
pub(super) async fn get(url: Url, limit: usize) -> io::Result<Vec<u8>> {
    let mut response = ask(raw(url)).await.map_err(in_plain_words)?;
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

async fn ask(url: Url) -> reqwest::Result<Response> {
    let agent = concat!("capdock/", env!("CARGO_PKG_VERSION"));
    let client = Client::builder().user_agent(agent).timeout(DEADLINE).redirect(Policy::custom(redirect));
    // Go's programs, such as clusterctl, never take a proxy to this machine.
    let client = if is_loopback(&url) { client.no_proxy() } else { client };
    let token = std::env::var("GITHUB_TOKEN").ok().filter(|token| !token.is_empty() && takes_github_token(&url));
    token.into_iter().fold(client.build()?.get(url), |request, token| request.bearer_auth(token)).send().await
}

fn redirect(attempt: Attempt) -> Action {
    match attempt.previous() {
        earlier if earlier.len() > MAX_REDIRECTS => attempt.error("it redirects without end"),
        [.., from] if is_downgrade(from, attempt.url()) => {
            attempt.error("it redirects to an address that is not HTTPS")
        }
        _ => attempt.follow(),
    }
}

fn is_downgrade(from: &Url, to: &Url) -> bool {
    to.scheme() != "https" && to.scheme() != from.scheme()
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
    io::Error::other(match error.is_timeout() {
        true => format!("it did not arrive within {} s", DEADLINE.as_secs()),
        false => explain(&error.without_url()),
    })
}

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
    fn the_token_goes_only_to_github_and_https_stays_https() {
        let takes = ["https://raw.githubusercontent.com/a", "http://raw.githubusercontent.com/a", "https://a.test/a"];
        assert_eq!(takes.map(|to| takes_github_token(&url(to))), [true, false, false]);

        let targets = ["https://b.test/a", "http://a.test/a", "file:///a"];
        assert_eq!(targets.map(|to| is_downgrade(&url("https://a.test/a"), &url(to))), [false, true, true]);
    }
}
