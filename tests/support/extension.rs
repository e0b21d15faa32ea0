//! A runtime extension on this host, whose answers a test sets.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, OnceLock};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kube::api::DeleteParams;
use parking_lot::Mutex;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

use super::{Home, Namespace, Objects};

const LOOPBACK: &str = "127.0.0.1";
const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";

/// Gives the fields of an answer, or null to stay silent.
type Answer = Arc<dyn Fn(&Value) -> Value + Send + Sync>;

/// It has a handler for each hook that has been given an answer. Dropping it stops it, and deletes its ExtensionConfig.
pub struct Extension {
    name: String,
    address: SocketAddr,
    ca: String,
    client: [String; 2],
    hooks: Hooks,
    home: OnceLock<Home>,
    _running: oneshot::Sender<()>,
}

type Hooks = Arc<Mutex<BTreeMap<String, Hook>>>;

struct Hook {
    answer: Answer,
    /// What discovery says of the handler besides its name and hook.
    declared: Value,
    calls: Vec<Value>,
}

impl Extension {
    pub fn start() -> Self {
        Self::listen(LOOPBACK, LOOPBACK, false)
    }

    /// One that answers only a caller who presents its [`Self::client_certificate`].
    pub fn demanding_a_certificate() -> Self {
        Self::listen(LOOPBACK, LOOPBACK, true)
    }

    /// One that containers reach at their network's `gateway`, and whose certificate names `host`.
    pub fn for_containers(gateway: &str, host: &str) -> Self {
        Self::listen(gateway, host, false)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The certificate and its key, as PEM.
    pub fn client_certificate(&self) -> [String; 2] {
        self.client.clone()
    }

    fn listen(address: &str, host: &str, demands_a_certificate: bool) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let (address, hooks) = (listener.local_addr().unwrap(), Hooks::default());
        let (ca, tls, client) = certify(host, demands_a_certificate);
        let router = Router::new()
            .route(&format!("/base/{API_VERSION}/discovery"), post(discover))
            .route(&format!("/base/{API_VERSION}/{{hook}}/{{handler}}"), post(handle))
            .with_state(hooks.clone());
        // A thread of its own keeps it answering while the test blocks, as when it drops a home.
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime().block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    () = serve(listener, tls, router) => {}
                }
            });
        });
        let name = format!("test-{:08x}", rand::random::<u32>());
        Self { name, address, ca, client, hooks, home: OnceLock::new(), _running: running }
    }

    /// Sets or replaces the answer to a hook. Its `status` is `Success` unless it says otherwise.
    pub fn on(&self, hook: &str, answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> &Self {
        let answer: Answer = Arc::new(answer);
        let new = Hook { answer: answer.clone(), declared: json!({}), calls: Vec::new() };
        self.hooks.lock().entry(hook.to_owned()).or_insert(new).answer = answer;
        self
    }

    pub fn pass(&self, hook: &str) -> &Self {
        self.on(hook, |_| json!({}))
    }

    pub fn block(&self, hook: &str) -> &Self {
        self.on(hook, |_| json!({"retryAfterSeconds": 1, "message": "not yet"}))
    }

    /// Takes the calls of a hook, and never answers them.
    pub fn stall(&self, hook: &str) -> &Self {
        self.on(hook, |_| Value::Null)
    }

    /// Gives the handler of a hook a `timeoutSeconds` or a `failurePolicy`.
    pub fn declare(&self, hook: &str, fields: Value) -> &Self {
        self.hooks.lock().get_mut(hook).expect("the hook has an answer").declared = fields;
        self
    }

    /// The requests that a hook has got, oldest first.
    pub fn calls(&self, hook: &str) -> Vec<Value> {
        self.hooks.lock().get(hook).map(|hook| hook.calls.clone()).unwrap_or_default()
    }

    /// The name of its ExtensionConfig.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name by which a class refers to the handler of a hook.
    pub fn handler(&self, hook: &str) -> String {
        format!("{}.{}", hook.to_lowercase(), self.name)
    }

    /// Its CA, as `caBundle` and a Secret's `data` take it.
    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.ca)
    }

    /// Creates an ExtensionConfig that selects these namespaces, and waits until it is discovered.
    pub async fn register(&self, namespaces: &[&Namespace]) {
        self.register_with(namespaces, json!({})).await;
        namespaces[0].wait_for_condition("ExtensionConfig", &self.name, "Discovered").await;
    }

    /// Creates the same with `patch` merged into it, and does not wait.
    pub async fn register_with(&self, namespaces: &[&Namespace], patch: Value) {
        let names: Vec<&str> = namespaces.iter().map(|namespace| namespace.name()).collect();
        let selector = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
        let mut config = json!({
            "kind": "ExtensionConfig",
            "metadata": {"name": self.name},
            "spec": {
                "clientConfig": {"url": format!("https://{}/base", self.address), "caBundle": self.ca_bundle()},
                "namespaceSelector": {"matchExpressions": [selector]},
            },
        });
        json_patch::merge(&mut config, &patch);
        self.home.get_or_init(|| namespaces[0].home().clone());
        namespaces[0].create(&config).await;
    }
}

impl Drop for Extension {
    fn drop(&mut self) {
        // Left alone, it would hold up the deletion of its Clusters.
        let Some(home) = self.home.take() else { return };
        let name = self.name.clone();
        let delete = async move {
            let configs = Objects::new(home.client().await, "").api("ExtensionConfig");
            let _ = configs.delete(&name, &DeleteParams::background()).await;
        };
        let _ = std::thread::spawn(move || runtime().block_on(delete)).join();
    }
}

/// RFC 6902 operations, as an answer carries them.
pub fn json_patch(operations: Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
}

pub fn merge_patch(patch: Value) -> Value {
    json!({"patchType": "JSONMergePatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// A new CA as PEM, a server that it vouches for, and the certificate and key of a client that it vouches for.
pub fn certify(host: &str, demands_a_certificate: bool) -> (String, ServerConfig, [String; 2]) {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, "extension CA");
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let issue = |name: &str| {
        let key = rcgen::KeyPair::generate().unwrap();
        (rcgen::CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &ca).unwrap(), key)
    };
    let ((server, key), (client, client_key)) = (issue(host), issue("client"));

    let (provider, mut roots) = (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add(ca.der().clone()).unwrap();
    let clients = match demands_a_certificate {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let (chain, key) = (vec![server.der().clone()], key.serialize_der().try_into().unwrap());
    let server = builder.with_client_cert_verifier(clients).with_single_cert(chain, key).unwrap();
    (ca.pem(), server, [client.pem(), client_key.serialize_pem()])
}

pub async fn serve(listener: TcpListener, tls: ServerConfig, router: Router) {
    listener.set_nonblocking(true).unwrap();
    let (listener, acceptor) = (tokio::net::TcpListener::from_std(listener).unwrap(), TlsAcceptor::from(Arc::new(tls)));
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let (handshake, service) = (acceptor.accept(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            if let Ok(stream) = handshake.await {
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

async fn discover(State(hooks): State<Hooks>) -> Json<Value> {
    let describe = |(name, hook): (&String, &Hook)| {
        let mut handler =
            json!({"name": name.to_lowercase(), "requestHook": {"apiVersion": API_VERSION, "hook": name}});
        json_patch::merge(&mut handler, &hook.declared);
        handler
    };
    Json(json!({"status": "Success", "handlers": hooks.lock().iter().map(describe).collect::<Vec<_>>()}))
}

async fn handle(
    State(hooks): State<Hooks>,
    Path((hook_in_path, handler)): Path<(String, String)>,
    Json(request): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let name = request["kind"].as_str().and_then(|kind| kind.strip_suffix("Request")).ok_or(StatusCode::BAD_REQUEST)?;
    if request["apiVersion"] != API_VERSION || [hook_in_path, handler].iter().any(|it| *it != name.to_lowercase()) {
        return Err(StatusCode::BAD_REQUEST);
    }
    let answer = {
        let mut hooks = hooks.lock();
        let hook = hooks.get_mut(name).ok_or(StatusCode::NOT_FOUND)?;
        hook.calls.push(request.clone());
        hook.answer.clone()
    };
    let fields = answer(&request);
    if fields.is_null() {
        std::future::pending::<()>().await;
    }
    let mut response = json!({"apiVersion": API_VERSION, "kind": format!("{name}Response"), "status": "Success"});
    json_patch::merge(&mut response, &fields);
    Ok(Json(response))
}
