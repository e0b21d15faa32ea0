//! The HTTP client of one workload cluster.

use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the time between two probes, so one connection stays. Those of a burst go, and their buffers with them.
const KEEP_IDLE: Duration = Duration::from_secs(10);
/// Where no proxy stands behind a published port, nothing closes a watch whose load balancer vanished without a word.
const PROBE_WHEN_QUIET: Duration = Duration::from_secs(5);

/// Unlike kube's own it repeats no request: a refused eviction is a 429, which that would repeat for minutes.
pub(super) fn client(config: &Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        // Only kube's own knows the protocols of proxies.
        let mut config = config.clone();
        (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_DEADLINE));
        return Client::try_from(config);
    }
    client_keeping_idle(config, KEEP_IDLE)
}

fn client_keeping_idle(config: &Config, keep_idle: Duration) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // A port-forward is a run of small writes, each of which would wait for the last to be acknowledged.
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PROBE_WHEN_QUIET));
    tcp.set_keepalive_interval(Some(PROBE_WHEN_QUIET));
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(Some(CONNECT_DEADLINE));
    connector.set_write_timeout(config.write_timeout);
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(keep_idle)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_refusal_is_not_repeated_and_its_connection_is_closed_once_it_has_been_idle() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        config.auth_info.token = Some("sesame".into());
        let client = client_keeping_idle(&config, Duration::from_millis(1)).unwrap();

        let serve_one = async {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while !head.ends_with("\r\n\r\n") {
                assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
            }
            stream.write_all(b"HTTP/1.1 429 Too Many Requests\r\ncontent-length: 0\r\n\r\n").await.unwrap();
            (head, stream.read_to_end(&mut Vec::new()).await.unwrap())
        };
        let (answer, (head, further_bytes)) = tokio::join!(client.apiserver_version(), serve_one);

        assert!(matches!(&answer, Err(kube::Error::Api(status)) if status.code == 429), "{answer:?}");
        assert!(head.contains("authorization: Bearer sesame"), "{head}");
        assert_eq!(further_bytes, 0);
    }
}
