//! A cluster's stacked etcd, asked through the JSON gateway that each member serves beside gRPC.

mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::header::{CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::wire::{Alarm, Member, MemberId};
use super::tunnel;
use crate::pki::{self, Authority};

const CLIENT_PORT: u16 = 2379;
/// For one visit to one member: connecting, and a few calls.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Tunnel(#[from] tunnel::Error),
    #[error("the connection to etcd failed: {0}")]
    Connection(Box<dyn std::error::Error + Send + Sync>),
    #[error("etcd did not answer within {} s", DEADLINE.as_secs())]
    Timeout,
    #[error("etcd refused: {0}")]
    Refused(String),
    #[error("etcd answered /v3/{call} with status {status} and no JSON; --enable-grpc-gateway must stay on")]
    NoGateway { call: &'static str, status: u16 },
    #[error("the etcd member has no leader")]
    NoLeader,
}

/// The members of one cluster, each addressed by the Node that it runs on.
pub(crate) struct Etcd {
    cluster: kube::Client,
    tls: Arc<ClientConfig>,
}

/// What the members said, at one moment.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// For each Node that was asked, the ID of its member if that works.
    pub(crate) answers: BTreeMap<String, Result<MemberId, Error>>,
    /// Absent if no voting member works.
    pub(crate) membership: Option<Membership>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    pub(crate) members: Vec<Member>,
    pub(crate) leader: MemberId,
    pub(crate) alarms: Vec<Alarm>,
}

impl Etcd {
    pub(crate) fn new(cluster: kube::Client, ca: &Authority) -> Result<Self, pki::Error> {
        let identity = ca.issue_client("capdock", None, 1)?;
        Ok(Self { cluster, tls: pki::tls::client(ca.cert(), Some(&identity))? })
    }

    /// Asks every member at once. Being listed proves nothing about a member: a dead one is listed too.
    pub(crate) async fn survey(&self, nodes: &[&str]) -> Survey {
        let visits = nodes.iter().map(|&node| async move { (node, self.visit(node, Session::report).await) });
        let mut survey = Survey::default();
        for (node, report) in join_all(visits).await {
            let answer = report.map(|(id, membership)| {
                // A follower may lag behind a change of membership.
                if let Some(membership) = membership.filter(|view| view.leader == id || survey.membership.is_none()) {
                    survey.membership = Some(membership);
                }
                id
            });
            survey.answers.insert(node.to_owned(), answer);
        }
        survey
    }

    /// Removes a member by asking the one on `node`, which must be another.
    pub(crate) async fn remove_member(&self, node: &str, id: MemberId) -> Result<(), Error> {
        self.command(node, "cluster/member/remove", json!({ "ID": id })).await
    }

    /// Hands the leadership on. `node` must be the leader's.
    pub(crate) async fn move_leader(&self, node: &str, to: MemberId) -> Result<(), Error> {
        self.command(node, "maintenance/transfer-leadership", json!({ "targetID": to })).await
    }

    async fn command(&self, node: &str, call: &'static str, body: Value) -> Result<(), Error> {
        self.visit(node, |mut session| async move { session.call::<IgnoredAny>(call, body).await.map(drop) }).await
    }

    async fn visit<T, F>(&self, node: &str, talk: impl FnOnce(Session) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let visit = async {
            let pod = format!("etcd-{node}");
            let (stream, _forward) =
                tunnel::open(&self.cluster, "kube-system", &pod, CLIENT_PORT, self.tls.clone(), "localhost").await?;
            let (requests, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
            talk(Session(requests)).await
        };
        tokio::time::timeout(DEADLINE, visit).await.map_err(|_| Error::Timeout)?
    }
}

struct Session(SendRequest<Full<Bytes>>);

impl Session {
    /// The member's ID and its view of the cluster. A learner has none: it serves nothing but its status.
    async fn report(mut self) -> Result<(MemberId, Option<Membership>), Error> {
        let status: wire::Status = self.call("maintenance/status", json!({})).await?;
        let (id, leader) = (status.header.member_id, status.leader.ok_or(Error::NoLeader)?);
        if status.is_learner {
            return Ok((id, None));
        }
        let wire::Members { members } = self.call("cluster/member/list", json!({ "linearizable": true })).await?;
        let wire::Alarms { alarms } = self.call("maintenance/alarm", json!({ "action": "GET" })).await?;
        Ok((id, Some(Membership { members, leader, alarms })))
    }

    async fn call<T: DeserializeOwned>(&mut self, call: &'static str, body: Value) -> Result<T, Error> {
        let request = http::Request::post(format!("/v3/{call}"))
            .header(HOST, "localhost")
            .header(CONTENT_TYPE, "application/json")
            .body(Full::from(body.to_string()))
            .map_err(broken)?;
        self.0.ready().await.map_err(broken)?;
        let (head, body) = self.0.send_request(request).await.map_err(broken)?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(Error::Connection)?.to_bytes();

        let unreadable = |_| Error::NoGateway { call, status: head.status.as_u16() };
        if head.status.is_success() {
            return serde_json::from_slice(&body).map_err(unreadable);
        }
        Err(Error::Refused(serde_json::from_slice::<wire::GatewayError>(&body).map_err(unreadable)?.message))
    }
}

fn broken(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Connection(cause.into())
}
