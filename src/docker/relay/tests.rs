//! Runs the real `relay.pl` on this machine, in place of a container.

use std::net::SocketAddr;
use std::process::Stdio;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::link::{self, Link};

async fn start(listen: Option<u16>) -> (Child, Link) {
    let argv = link::command(listen);
    let mut command = Command::new(&argv[0]);
    let mut child = command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let link = Link::over(Box::pin(child.stdout.take().unwrap()), Box::pin(child.stdin.take().unwrap())).await;
    (child, link.unwrap())
}

async fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Answers only once the other side has finished, so that it takes a connection that is closed in one direction.
async fn reverse(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.unwrap();
    bytes.reverse();
    stream.write_all(&bytes).await.unwrap();
}

async fn assert_reversed(mut stream: TcpStream, length: usize) {
    let sent: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
    let mut answer = Vec::new();
    stream.write_all(&sent).await.unwrap();
    stream.shutdown().await.unwrap();
    stream.read_to_end(&mut answer).await.unwrap();
    assert!(answer.iter().eq(sent.iter().rev()), "{} of {length} bytes", answer.len());
}

/// Several windows long, one byte, and nothing.
const LENGTHS: [usize; 3] = [3_500_000, 1, 0];

/// A connection that the relay carries to `address`.
async fn through(link: &UnboundedSender<(SocketAddr, TcpStream)>, address: SocketAddr) -> TcpStream {
    let (entrance, at) = listener().await;
    let stream = TcpStream::connect(at).await.unwrap();
    link.unbounded_send((address, entrance.accept().await.unwrap().0)).unwrap();
    stream
}

#[tokio::test]
async fn connections_to_the_relays_port_arrive_whole_and_the_relay_ends_with_its_link() {
    let address = listener().await.1;
    let (mut relay, link) = start(Some(address.port())).await;
    let running = tokio::spawn(link.run(futures::stream::pending(), |stream| drop(tokio::spawn(reverse(stream)))));

    let exchange = async |length| assert_reversed(TcpStream::connect(address).await.unwrap(), length).await;
    futures::future::join_all(LENGTHS.map(exchange)).await;

    running.abort();
    assert!(relay.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_connection_that_is_stuck_or_refused_holds_up_no_other() {
    let (mut relay, link) = start(None).await;
    let (dial, outgoing) = unbounded();
    let running = tokio::spawn(link.run(outgoing, drop));
    let (server, address) = listener().await;

    // Both ends write more than all buffers hold, and neither reads.
    let stuck = [through(&dial, address).await, server.accept().await.unwrap().0];
    let floods = stuck.map(|mut end| tokio::spawn(async move { end.write_all(&vec![0; 64 << 20]).await }));
    let closed = listener().await.1;
    assert_eq!(through(&dial, closed).await.read(&mut [0]).await.unwrap(), 0);
    for length in LENGTHS {
        let stream = through(&dial, address).await;
        tokio::join!(assert_reversed(stream, length), async { reverse(server.accept().await.unwrap().0).await });
    }
    assert!(!floods.iter().any(|flood| flood.is_finished()));

    relay.kill().await.unwrap();
    running.await.unwrap();
    for flood in floods {
        assert!(flood.await.unwrap().is_err());
    }
}
