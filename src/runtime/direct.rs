//! Reaching an API server without the environment's proxy, which is meant for the internet.

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Where a kubeconfig names no proxy, the client takes `HTTPS_PROXY` whatever `NO_PROXY` says. It then fails, and
/// quotes the URL with its password.
const PLACEHOLDER: &str = "http://none.invalid/";

/// That of the current context.
pub(crate) async fn config(mut kubeconfig: Kubeconfig) -> Result<Config, KubeconfigError> {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.proxy_url = cluster.proxy_url.take().filter(|url| !url.is_empty()).or(Some(PLACEHOLDER.to_owned()));
    }
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url.take_if(|url| *url == PLACEHOLDER);
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_proxy_that_the_kubeconfig_names_is_kept() {
        for (field, has_proxy) in [("", false), (", proxy-url: 'http://proxy:3128'", true)] {
            let text = format!(
                "current-context: a\ncontexts: [{{name: a, context: {{cluster: a}}}}]\n\
                 clusters: [{{name: a, cluster: {{server: 'https://api.example'{field}}}}}]"
            );
            assert_eq!(config(Kubeconfig::from_yaml(&text).unwrap()).await.unwrap().proxy_url.is_some(), has_proxy);
        }
    }
}
