//! Pulling from a registry or its mirror, with no credentials, and so only what anyone may pull.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http::header::{ACCEPT, WWW_AUTHENTICATE};
use parking_lot::Mutex;
use regex::Regex;
use reqwest::{Certificate, Client, Method, NoProxy, Proxy, Response, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use super::server::{DIGEST_HEADER, INDEX, MANIFEST};
use super::store::{Digest, MAX_MANIFEST_BYTES};
use super::{Refusal, Repository};
use crate::render;

const DOCKERS_TYPES: &str =
    "application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Less than the 30 s for which containerd waits for an answer.
const SILENCE: Duration = Duration::from_secs(20);
/// So that one pull waits only once for a server that cannot be reached.
const GIVE_UP_FOR: Duration = Duration::from_secs(15);
/// Such names mean something else to a node than to the daemon, if anything.
const LOCAL_DOMAINS: [&str; 5] = [".localhost", ".local", ".internal", ".svc", ".podman"];

/// How a cluster reaches registries. The proxies' URLs may hold passwords, and are empty if there is none.
#[derive(Clone, Default, serde::Serialize)]
pub(crate) struct Access {
    /// The URL of each registry's mirror, with no `/` at its end.
    pub(crate) mirrors: BTreeMap<String, String>,
    /// PEM.
    pub(crate) ca_certificates: Vec<String>,
    pub(crate) http_proxy: String,
    pub(crate) https_proxy: String,
    pub(crate) no_proxy: String,
    /// Only mirrors are asked.
    pub(crate) is_offline: bool,
}

pub(super) struct Upstream {
    access: Access,
    /// Reading the system's CAs takes a moment, and many nodes never pull.
    client: OnceLock<Result<Client, Refusal>>,
    /// By the URL of a repository.
    tokens: Mutex<HashMap<String, String>>,
    /// By the URL of a server.
    unreachable: Mutex<HashMap<String, (Instant, Refusal)>>,
}

impl Upstream {
    pub(super) fn new(access: Access) -> Self {
        Self { access, client: OnceLock::new(), tokens: Mutex::default(), unreachable: Mutex::default() }
    }

    pub(super) fn mirror_of(&self, repository: &Repository) -> Option<&String> {
        self.access.mirrors.get(&repository.registry)
    }

    /// Docker Hub does not count this as a pull.
    pub(super) async fn resolve(&self, repository: &Repository, reference: &str) -> Result<Digest, Refusal> {
        let response = self.ask(Method::HEAD, repository, &format!("manifests/{reference}")).await?;
        match response.headers().get(DIGEST_HEADER).and_then(|digest| Digest::parse(digest.to_str().ok()?)) {
            Some(digest) => Ok(digest),
            None => Ok(Digest::of(&self.manifest(repository, reference).await?)),
        }
    }

    /// Whether the engine's image is a copy of one in the registry, which has since given the tag to another. Some
    /// engines give a digest to what was built here too, so the registry must know the digest.
    pub(super) async fn has_moved_on(&self, repository: &Repository, tag: &str, copy_of: &[Digest]) -> bool {
        if copy_of.is_empty() || !self.resolve(repository, tag).await.is_ok_and(|it| !copy_of.contains(&it)) {
            return false;
        }
        for digest in copy_of {
            if self.resolve(repository, &digest.to_string()).await.is_ok() {
                return true;
            }
        }
        false
    }

    pub(super) async fn manifest(&self, repository: &Repository, reference: &str) -> Result<Vec<u8>, Refusal> {
        Ok(document(self.ask(Method::GET, repository, &format!("manifests/{reference}")).await?).await?)
    }

    pub(super) async fn blob(&self, repository: &Repository, digest: &Digest) -> Result<Response, Refusal> {
        self.ask(Method::GET, repository, &format!("blobs/{digest}")).await
    }

    /// Asks the mirror, and then the registry.
    async fn ask(&self, method: Method, repository: &Repository, what: &str) -> Result<Response, Refusal> {
        let own = server_of(&repository.registry).filter(|_| !self.access.is_offline);
        let mut last = Refusal::Unanswered(format!("does not ask {} for it", repository.registry));
        for server in self.mirror_of(repository).into_iter().chain(&own) {
            last = match self.ask_one(&method, server, &repository.path, what).await {
                Ok(response) => match response.status() {
                    StatusCode::OK => return Ok(response),
                    StatusCode::NOT_FOUND => Refusal::Missing(server.clone()),
                    StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Refusal::Denied(server.clone()),
                    status => Refusal::Unanswered(format!("{server} answers {status}")),
                },
                Err(refusal) => refusal,
            };
        }
        Err(last)
    }

    async fn ask_one(&self, method: &Method, server: &str, path: &str, what: &str) -> Result<Response, Refusal> {
        if let Some((_, refusal)) = self.unreachable.lock().get(server).filter(|(at, _)| at.elapsed() < GIVE_UP_FOR) {
            return Err(refusal.clone());
        }
        let client = self.client.get_or_init(|| client(&self.access)).as_ref().map_err(Refusal::clone)?;
        // As containerd reads a mirror's URL.
        let repository = format!("{}/v2/{path}", server.trim_end_matches("/v2"));
        let send = |token: Option<String>| {
            let request = client.request(method.clone(), format!("{repository}/{what}"));
            let request = request.header(ACCEPT, format!("{MANIFEST}, {INDEX}, {DOCKERS_TYPES}, */*"));
            token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send()
        };
        let exchange = async {
            let known = self.tokens.lock().get(&repository).cloned();
            let response = send(known).await?;
            let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|text| text.to_str().ok());
            let url = challenge.filter(|_| response.status() == StatusCode::UNAUTHORIZED);
            let Some(url) = url.and_then(|challenge| token_url(challenge, path)) else { return Ok(response) };
            let Some(token) = token_in(client.get(url).send().await?).await else { return Ok(response) };
            self.tokens.lock().insert(repository.clone(), token.clone());
            send(Some(token)).await
        };
        exchange.await.map_err(|error: reqwest::Error| {
            let is_lasting = error.is_timeout();
            let refusal = Refusal::Unanswered(format!("cannot reach {server}: {}", root_cause(error)));
            if is_lasting {
                self.unreachable.lock().insert(server.to_owned(), (Instant::now(), refusal.clone()));
            }
            refusal
        })
    }
}

fn client(access: &Access) -> Result<Client, Refusal> {
    let build = || {
        let mut client = Client::builder().user_agent(concat!("capdock/", env!("CARGO_PKG_VERSION"))).no_proxy();
        let bypassed = NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{}", access.no_proxy));
        if !access.http_proxy.is_empty() {
            client = client.proxy(Proxy::http(&access.http_proxy)?.no_proxy(bypassed.clone()));
        }
        if !access.https_proxy.is_empty() {
            client = client.proxy(Proxy::https(&access.https_proxy)?.no_proxy(bypassed));
        }
        let certificates = Certificate::from_pem_bundle(access.ca_certificates.concat().as_bytes())?;
        client.tls_certs_merge(certificates).connect_timeout(CONNECT_DEADLINE).read_timeout(SILENCE).build()
    };
    build().map_err(|error| Refusal::Unanswered(format!("cannot use the cluster's proxy or CA: {}", root_cause(error))))
}

/// `None` for a registry that may be within the node, the cluster or the engine's network.
fn server_of(registry: &str) -> Option<String> {
    let server = format!("https://{}", if registry == "docker.io" { "registry-1.docker.io" } else { registry });
    let is_global = |name: &str| name.contains('.') && !LOCAL_DOMAINS.iter().any(|domain| name.ends_with(domain));
    matches!(Url::parse(&server).ok()?.host()?, Host::Domain(name) if is_global(name)).then_some(server)
}

/// Where a `WWW-Authenticate` header says that a token for the repository is to be had.
fn token_url(challenge: &str, path: &str) -> Option<Url> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| render::regex(r#"([a-z]+)="([^"]*)""#));
    let (_, parameters) = challenge.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name| PARAMETER.captures_iter(parameters).find(|it| &it[1] == name).map(|it| it[2].to_owned());
    let scope = parameter("scope").unwrap_or_else(|| format!("repository:{path}:pull"));
    let query = parameter("service").map(|service| ("service", service)).into_iter().chain([("scope", scope)]);
    Url::parse_with_params(&parameter("realm")?, query).ok()
}

async fn token_in(response: Response) -> Option<String> {
    let answer: Value = serde_json::from_slice(&document(response).await.ok()?).ok()?;
    answer["token"].as_str().or(answer["access_token"].as_str()).map(str::to_owned)
}

async fn document(response: Response) -> io::Result<Vec<u8>> {
    let append = async |mut text: Vec<u8>, chunk: Bytes| {
        text.extend(chunk);
        let fits = text.len() as u64 <= MAX_MANIFEST_BYTES;
        fits.then_some(text).ok_or_else(|| io::Error::other("its manifest is too large"))
    };
    content(response).try_fold(Vec::new(), append).await
}

pub(super) fn content(response: Response) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(response, async |mut response| match response.chunk().await {
        Ok(chunk) => Ok(chunk.map(|chunk| (chunk, response))),
        Err(error) => Err(io::Error::other(format!("its download broke off: {}", root_cause(error)))),
    })
}

/// The error's own text has a URL, which may be signed, and leaves the cause out.
fn root_cause(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_whose_name_means_the_same_everywhere_is_asked() {
        assert_eq!(server_of("docker.io").unwrap(), "https://registry-1.docker.io");
        assert_eq!(server_of("registry.example:8443").unwrap(), "https://registry.example:8443");
        for registry in ["localhost:5001", "kind-registry:5000", "10.96.0.9", "[::1]:5000", "a.b.svc.cluster.local"] {
            assert_eq!(server_of(registry), None, "{registry}");
        }
    }

    #[test]
    fn a_token_is_asked_for_where_the_challenge_says() {
        let url = |challenge| token_url(challenge, "team/app").map(String::from);
        let full = r#"Bearer realm="https://auth.example/token",service="a,b",scope="repository:own:pull""#;

        assert_eq!(url(full).unwrap(), "https://auth.example/token?service=a%2Cb&scope=repository%3Aown%3Apull");
        assert!(url(r#"bearer realm="https://a.example""#).unwrap().ends_with("scope=repository%3Ateam%2Fapp%3Apull"));
        assert_eq!(url(r#"Basic realm="https://a.example""#), None);
    }
}
