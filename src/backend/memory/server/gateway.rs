//! The calls of etcd's JSON gateway that manage members. Like etcd, it writes 64-bit numbers as strings and leaves
//! out fields that are zero.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Request, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{read_body, until_serving};
use crate::backend::memory::cluster::Cluster;
use crate::backend::memory::store::Json;
use crate::backend::memory::world::{EtcdError, Member, MemberState, World};

/// Answers as the member `asked`.
pub(super) async fn answer(cluster: Arc<Cluster>, asked: u64, request: Request<Body>) -> Response {
    until_serving(&cluster).await;
    let (head, body) = request.into_parts();
    let arguments = read_body(body).await.ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
    match cluster.write(|world, now| call(world, asked, head.uri.path(), &arguments, now)) {
        Ok(Ok(Some(reply))) => axum::Json(reply).into_response(),
        Ok(Ok(None)) => failure(Code::NotFound, "Not Found"),
        Ok(Err(error)) => failure(code_of(&error), &error.to_string()),
        Err(error) => failure(Code::Unavailable, &error.to_string()),
    }
}

fn call(
    world: &mut World,
    asked: u64,
    path: &str,
    arguments: &Value,
    now: Timestamp,
) -> Result<Option<Value>, EtcdError> {
    if !world.cluster.etcd.is_running(asked) {
        return Err(EtcdError::Stopped);
    }
    let id = |field: &str| arguments[field].as_u64().or_else(|| arguments[field].text().parse().ok()).unwrap_or(0);
    let members = |world: &World| json!({"members": world.cluster.etcd.members.iter().map(member).collect::<Vec<_>>()});
    let mut reply = match path {
        "/v3/cluster/member/list" => members(world),
        "/v3/cluster/member/remove" => world.remove_member(id("ID"), now).map(|()| members(world))?,
        "/v3/maintenance/alarm" => json!({}),
        "/v3/maintenance/status" => json!({"leader": world.cluster.etcd.leader.unwrap_or(0).to_string()}),
        "/v3/maintenance/transfer-leadership" => {
            world.cluster.etcd.move_leader(asked, id("targetID")).map(|()| json!({}))?
        }
        _ => return Ok(None),
    };
    reply.merge(json!({"header": {
        "cluster_id": world.cluster.etcd.cluster_id.to_string(),
        "member_id": asked.to_string(),
        "raft_term": world.cluster.etcd.term.to_string(),
    }}));
    Ok(Some(reply))
}

fn member(member: &Member) -> Value {
    let urls = |port: u16| [format!("https://{}:{port}", member.address)];
    let id = member.id.to_string();
    match member.state {
        MemberState::Learner => json!({"ID": id, "peerURLs": urls(2380), "isLearner": true}),
        MemberState::Running | MemberState::Down => {
            json!({"ID": id, "name": member.name(), "peerURLs": urls(2380), "clientURLs": urls(2379)})
        }
    }
}

/// gRPC's status codes.
#[derive(Clone, Copy)]
enum Code {
    NotFound = 5,
    FailedPrecondition = 9,
    Unavailable = 14,
}

fn code_of(error: &EtcdError) -> Code {
    match error {
        EtcdError::MemberNotFound => Code::NotFound,
        EtcdError::TooManyLearners | EtcdError::NotLeader | EtcdError::BadTransferee => Code::FailedPrecondition,
        EtcdError::Unhealthy | EtcdError::Stopped => Code::Unavailable,
    }
}

fn failure(code: Code, message: &str) -> Response {
    let status = match code {
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::FailedPrecondition => StatusCode::BAD_REQUEST,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, axum::Json(json!({"code": code as u8, "message": message}))).into_response()
}
