//! Port-forwarding over WebSocket, to the only pods that listen: etcd's and the API server's.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures::{FutureExt, SinkExt, StreamExt, stream};
use http::request::Parts;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio_util::io::ReaderStream;

use super::{gateway, serve_api, serve_tls};
use crate::backend::memory::cluster::Cluster;
use crate::backend::memory::store::{Json, Key, StatusError};
use crate::backend::memory::world::{Reach, Serving, World};

const ETCD_PORT: u16 = 2379;

/// Each message starts with its channel. The first message of a channel is the port.
const DATA: u8 = 0;
const ERRORS: u8 = 1;

enum Listener {
    Etcd { member: u64, serving: Serving },
    ApiServer(Serving),
}

pub(super) async fn open(
    cluster: Arc<Cluster>,
    pod: &Key,
    ports: &str,
    mut head: Parts,
) -> Result<Response, StatusError> {
    let port: u16 =
        ports.parse().map_err(|_| StatusError::bad_request("an in-memory cluster forwards exactly one port"))?;
    let listener = cluster.read(|world| find_listener(world, pod, port))??;
    let upgrade = WebSocketUpgrade::from_request_parts(&mut head, &()).await.map_err(StatusError::bad_request)?;
    let upgrade = upgrade.protocols(["v4.channel.k8s.io"]).read_buffer_size(4 << 10);
    Ok(upgrade.on_upgrade(move |socket| async move { cluster.spawn(forward(cluster.clone(), socket, port, listener)) }))
}

/// `None` is a port that is closed, which a kubelet reports only after the upgrade.
fn find_listener(world: &World, key: &Key, port: u16) -> Result<Option<Listener>, StatusError> {
    let pod = world.store.find(key)?;
    let node = pod["spec"]["nodeName"].text();
    let machine = world
        .behind(node)
        .ok_or_else(|| StatusError::internal(format_args!("error dialing backend: {node} is down")))?;
    Ok(match key.name.strip_suffix(node) {
        Some("etcd-") if port == ETCD_PORT => {
            let member = machine.member.filter(|member| world.cluster.etcd.is_running(*member));
            member.zip(machine.credentials.etcd.clone()).map(|(member, serving)| Listener::Etcd { member, serving })
        }
        // Its port is the user's choice.
        Some("kube-apiserver-") => machine.credentials.api_server.clone().map(Listener::ApiServer),
        _ => None,
    })
}

async fn forward(cluster: Arc<Cluster>, mut socket: WebSocket, port: u16, listener: Option<Listener>) {
    let mut greeting = stream::iter([DATA, ERRORS].map(|channel| Ok(message(channel, &port.to_le_bytes()))));
    if socket.send_all(&mut greeting).await.is_err() {
        return;
    }
    let (near, far) = tokio::io::duplex(64 << 10);
    match listener {
        Some(Listener::ApiServer(serving)) => cluster.spawn(serve_api(cluster.clone(), Box::new(far), serving)),
        Some(Listener::Etcd { member, serving }) => {
            let owner = cluster.clone();
            let answer = move |request| gateway::answer(owner.clone(), member, request).boxed();
            cluster.spawn(serve_tls(Box::new(far), serving, answer));
        }
        None => {
            socket.send(message(ERRORS, format!("port {port}: connection refused").as_bytes())).await.ok();
            drop(far);
        }
    }
    let mut reach = cluster.reach.subscribe();
    tokio::select! {
        () = relay(socket, near) => {}
        _ = reach.wait_for(|reach| *reach == Reach::Closed) => {}
    }
}

/// Copies both ways until either end closes.
async fn relay(socket: WebSocket, pod: DuplexStream) {
    let (to_client, mut from_client) = socket.split();
    let (from_pod, mut to_pod) = tokio::io::split(pod);
    let outward =
        ReaderStream::new(from_pod).map(|read| read.map(|bytes| message(DATA, &bytes)).map_err(axum::Error::new));
    let inward = async {
        while let Some(Ok(received)) = from_client.next().await {
            if let Message::Binary(bytes) = received
                && let [DATA, data @ ..] = &*bytes
                && to_pod.write_all(data).await.is_err()
            {
                break;
            }
        }
    };
    tokio::select! {
        _ = outward.forward(to_client) => {}
        () = inward => {}
    }
}

fn message(channel: u8, payload: &[u8]) -> Message {
    Message::binary([&[channel], payload].concat())
}
