//! Many TCP connections over the input and output of one `relay.pl`.
//!
//! A frame is its length, a letter for its kind, the number of its connection, and a payload. Numbers are 32 bits,
//! big-endian. Only one end of a link opens connections.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, timeout};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::docker::containers::{Container, Containers};

/// With the address to dial, if it is for the relay.
const OPEN: u8 = b'O';
const DATA: u8 = b'D';
/// So many more bytes may be sent.
const WINDOW: u8 = b'W';
/// No more data comes, but more may go the other way.
const END: u8 = b'E';
const CLOSE: u8 = b'C';
/// The relay sends one when it is ready, and answers each.
const PING: u8 = b'P';

/// How far a connection may run ahead of its reader. So one that is stuck holds up no other, and fills no memory.
const WINDOW_BYTES: u32 = 1 << 20;
const CHUNK_BYTES: usize = 1 << 15;
const PING_EVERY: Duration = Duration::from_secs(10);
/// After so long, each end takes the other for gone. A network that fails closes nothing.
const SILENCE: Duration = Duration::from_secs(45);

/// Runs its arguments in place of the node's earlier relay, whose daemon may have handed the cluster over.
const SUCCEED: &str = r#"record=/run/capdock-relay.pid
earlier=$(cat $record 2>/dev/null) && grep -qs relay.pl "/proc/$earlier/cmdline" && kill "$earlier" 2>/dev/null
echo $$ >$record && LC_ALL=C exec "$@""#;

/// The command line of the other end, which is to `listen` on a port or else only to dial.
pub(super) fn command(listen: Option<u16>) -> Vec<String> {
    let program = ["perl", "-e", include_str!("relay.pl"), "--"].map(String::from);
    let numbers = [WINDOW_BYTES.into(), SILENCE.as_secs()].into_iter().chain(listen.map(u64::from));
    program.into_iter().chain(numbers.map(|number| number.to_string())).collect()
}

pub(crate) struct Link {
    from_relay: FramedRead<Pin<Box<dyn AsyncRead + Send>>, LengthDelimitedCodec>,
    to_relay: Pin<Box<dyn AsyncWrite + Send>>,
}

struct Frame {
    kind: u8,
    id: u32,
    payload: Bytes,
}

impl Link {
    /// A link that takes only the connections which a node makes to itself on this port.
    pub(crate) async fn on_loopback_of(containers: &Containers, node: &Container, port: u16) -> io::Result<Self> {
        let relay = command(Some(port));
        let relay = relay.iter().map(String::as_str).chain(["127.0.0.1"]);
        let argv: Vec<_> = ["sh", "-c", SUCCEED, "sh"].into_iter().chain(relay).collect();
        let (output, input) = containers.exec(node, "run the relay", &argv).attach().await.map_err(io::Error::other)?;
        Self::over(output, input).await
    }

    /// Returns once the relay is ready.
    pub(super) async fn over(
        output: Pin<Box<dyn AsyncRead + Send>>,
        input: Pin<Box<dyn AsyncWrite + Send>>,
    ) -> io::Result<Self> {
        let mut from_relay = FramedRead::new(output, LengthDelimitedCodec::new());
        receive(&mut from_relay).await?;
        Ok(Self { from_relay, to_relay: input })
    }

    /// Has the relay dial an address for each of `outgoing`, and hands what it accepts to `on_incoming`. Runs until
    /// the link breaks, which closes every connection.
    pub(crate) async fn run(
        mut self,
        outgoing: impl Stream<Item = (SocketAddr, TcpStream)>,
        mut on_incoming: impl FnMut(DuplexStream),
    ) -> io::Error {
        let (sender, queue) = unbounded();
        let sending = queue.map(Ok).forward(FramedWrite::new(self.to_relay, LengthDelimitedCodec::new()));
        let mut connections = Connections { outbox: Outbox(sender), open: HashMap::new(), tasks: JoinSet::new() };
        let receiving =
            futures::stream::unfold(&mut self.from_relay, async |frames| Some((receive(frames).await, frames)));
        let (mut sending, mut receiving, mut outgoing) =
            (pin!(sending), pin!(receiving), pin!(outgoing.zip(futures::stream::iter(1..))));
        let mut pings = tokio::time::interval(PING_EVERY);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Err(error) = &mut sending => return error,
                Some(received) = receiving.next() => match received {
                    Err(error) => return error,
                    Ok(Frame { kind: OPEN, id, .. }) => {
                        let (near, far) = tokio::io::duplex(CHUNK_BYTES);
                        connections.add(id, near);
                        on_incoming(far);
                    }
                    Ok(frame) => connections.deliver(frame),
                },
                Some(((address, stream), id)) = outgoing.next() => {
                    connections.outbox.send(OPEN, id, address.to_string().as_bytes());
                    connections.add(id, stream);
                }
                Some(Ok(id)) = connections.tasks.join_next() => {
                    connections.open.remove(&id);
                    connections.outbox.send(CLOSE, id, &[]);
                }
                _ = pings.tick() => connections.outbox.send(PING, 0, &[]),
            }
        }
    }
}

async fn receive(frames: &mut (impl Stream<Item = io::Result<BytesMut>> + Unpin)) -> io::Result<Frame> {
    let silent = |_| io::Error::other(format!("it was silent for {} s", SILENCE.as_secs()));
    let next = timeout(SILENCE, frames.next()).await.map_err(silent)?;
    let mut frame = next.ok_or_else(|| io::Error::other("it has ended"))??;
    Ok(Frame { kind: frame.try_get_u8()?, id: frame.try_get_u32()?, payload: frame.freeze() })
}

#[derive(Clone)]
struct Outbox(UnboundedSender<Bytes>);

impl Outbox {
    fn send(&self, kind: u8, id: u32, payload: &[u8]) {
        // This fails only once the link is broken, and then its connections are about to go.
        let _ = self.0.unbounded_send([&[kind][..], &id.to_be_bytes(), payload].concat().into());
    }
}

struct Connections {
    outbox: Outbox,
    /// What has come for each, and how many bytes it may send.
    open: HashMap<u32, (UnboundedSender<Frame>, Arc<Semaphore>)>,
    tasks: JoinSet<u32>,
}

impl Connections {
    fn add(&mut self, id: u32, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let ((sender, inbox), window) = (unbounded(), Arc::new(Semaphore::new(WINDOW_BYTES as usize)));
        self.open.insert(id, (sender, window.clone()));
        let outbox = self.outbox.clone();
        self.tasks.spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let _ = tokio::try_join!(to_relay(id, reader, &window, &outbox), from_relay(id, inbox, writer, &outbox));
            id
        });
    }

    fn deliver(&self, mut frame: Frame) {
        match self.open.get(&frame.id) {
            Some((_, window)) if frame.kind == WINDOW => {
                window.add_permits(frame.payload.try_get_u32().unwrap_or_default() as usize);
            }
            Some((inbox, window)) => {
                if frame.kind == CLOSE {
                    window.close();
                }
                drop(inbox.unbounded_send(frame));
            }
            None => {}
        }
    }
}

async fn to_relay(id: u32, mut stream: impl AsyncRead + Unpin, window: &Semaphore, outbox: &Outbox) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let count = stream.read(&mut buffer).await?;
        match window.acquire_many(count as u32).await {
            Ok(permits) if count > 0 => permits.forget(),
            _ => break,
        }
        outbox.send(DATA, id, &buffer[..count]);
    }
    outbox.send(END, id, &[]);
    Ok(())
}

async fn from_relay(
    id: u32,
    mut inbox: UnboundedReceiver<Frame>,
    mut stream: impl AsyncWrite + Unpin,
    outbox: &Outbox,
) -> io::Result<()> {
    let mut unreported = 0;
    loop {
        match inbox.next().await {
            Some(Frame { kind: DATA, payload, .. }) => {
                stream.write_all(&payload).await?;
                unreported += payload.len() as u32;
                if unreported >= WINDOW_BYTES / 4 {
                    outbox.send(WINDOW, id, &std::mem::take(&mut unreported).to_be_bytes());
                }
            }
            Some(Frame { kind: END, .. }) => return stream.shutdown().await,
            _ => return Err(io::ErrorKind::ConnectionReset.into()),
        }
    }
}
