//! HAProxy's configuration.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, json};

use crate::backend::docker::node::API_PORT;
use crate::render;
use crate::render::template::{self, Call, Outcome};

const DEFAULT_TEMPLATE: &str = include_str!("haproxy.cfg.tmpl");

pub(super) struct Config {
    pub(super) port: u16,
    pub(super) ipv6: bool,
    /// By container name, in which Docker allows nothing that HAProxy would read as syntax.
    pub(super) servers: BTreeMap<String, Server>,
}

pub(super) struct Server {
    pub(super) address: IpAddr,
    pub(super) draining: bool,
}

impl Config {
    /// Gives a custom template the values and the function that CAPD gives it.
    pub(super) fn render(&self, custom: Option<&str>) -> Result<String, template::Error> {
        // CAPD's template has this typo, users have copied it, and HAProxy 3 no longer overlooks it.
        static STRAY_SEMICOLON: LazyLock<Regex> = LazyLock::new(|| render::regex(r"(?m)^([ \t]*bind[ \t]+\S*:\d+);"));

        let describe =
            |server: &Server| json!({"Address": server.address, "Weight": if server.draining { 0 } else { 100 }});
        let servers: Map<_, _> = self.servers.iter().map(|(name, server)| (name.clone(), describe(server))).collect();
        let values = json!({
            "FrontendControlPlanePort": self.port.to_string(),
            "BackendControlPlanePort": API_PORT.to_string(),
            "IPv6": self.ipv6,
            "BackendServers": servers,
        });
        let text =
            template::render_with(custom.unwrap_or(DEFAULT_TEMPLATE), &values, &[("JoinHostPort", join_host_port)])?;
        // HAProxy takes a last line with no line break for a truncated file.
        Ok(format!("{}\n", STRAY_SEMICOLON.replace_all(text.trim_end(), "$1")))
    }
}

fn join_host_port(call: &mut Call<'_>) -> Outcome {
    let (host, port) = (call.string()?, call.string()?);
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> Config {
        let server = |address: &str, draining| Server { address: address.parse().unwrap(), draining };
        let servers = [("b".to_owned(), server("fd00::3", true)), ("a".to_owned(), server("172.30.0.2", false))];
        Config { port: 7443, ipv6: true, servers: servers.into() }
    }

    #[test]
    fn the_default_lists_servers_by_name_and_gives_a_draining_one_no_weight() {
        let text = config().render(None).unwrap();

        assert!(text.contains("\n  bind *:7443\n  bind :::7443 v6only\n"), "{text}");
        assert!(
            text.ends_with("\n  server a 172.30.0.2:6443 weight 100\n  server b [fd00::3]:6443 weight 0\n"),
            "{text}"
        );
    }

    #[test]
    fn a_server_that_has_no_other_beside_it_may_fail_its_checks_for_a_minute() {
        let mut alone = config();
        alone.servers.pop_last();

        assert!(config().render(None).unwrap().contains("\n  default-server check check-ssl verify none inter 2s"));
        assert!(config().render(None).unwrap().contains(" fall 3 "));
        assert!(alone.render(None).unwrap().contains(" fall 30 "));
    }

    #[test]
    fn a_custom_template_loses_only_the_semicolon_after_a_bind() {
        let template = "# bind :::1;\n  {{ if .IPv6 -}}\n  bind :::{{ .FrontendControlPlanePort }};\n  {{- end }}";

        assert_eq!(config().render(Some(template)).unwrap(), "# bind :::1;\n  bind :::7443\n");
    }
}
