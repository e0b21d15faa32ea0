//! Which proxy the environment names for a URL, by the rules of Go's programs, such as clusterctl.

use std::io;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

pub(super) fn of(url: &Url, variable: impl Fn(&str) -> Option<String>) -> io::Result<Option<Url>> {
    let setting = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let name = format!("{}_PROXY", url.scheme().to_uppercase());
    let bypassed = setting("NO_PROXY").unwrap_or_default();
    let Some(proxy) = setting(&name).filter(|_| !is_direct(url, &bypassed)) else { return Ok(None) };
    let proxy = Url::parse(&if proxy.contains("://") { proxy } else { format!("http://{proxy}") }).ok();
    let unusable = || io::Error::other(format!("{name} is no http:// address"));
    proxy.filter(|proxy| proxy.scheme() == "http").map(Some).ok_or_else(unusable)
}

fn is_direct(url: &Url, bypassed: &str) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let (address, port) =
        (host.parse::<IpAddr>().ok(), format!(":{}", url.port_or_known_default().unwrap_or_default()));
    let covers = |entry: &str| {
        let domain = entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches(['*', '.']);
        let in_range = entry.parse::<IpNet>().ok().zip(address).is_some_and(|(range, it)| range.contains(&it));
        entry == "*" || in_range || !domain.is_empty() && format!(".{host}").ends_with(&format!(".{domain}"))
    };
    let is_loopback = host == "localhost" || address.is_some_and(|address| address.is_loopback());
    is_loopback || bypassed.to_lowercase().split(',').map(str::trim).any(covers)
}

/// The header's value for a URL that has a user.
pub(super) fn basic_credentials(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_serves_its_scheme_but_for_this_machine_and_the_bypass_list() {
        let variables = [("https_proxy", "proxy.test:3128"), ("NO_PROXY", "Corp.test, 10.0.0.0/8,,b.test:8443")];
        let variable = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        let proxy = |url| of(&Url::parse(url).unwrap(), variable).unwrap().map(String::from);
        for url in ["https://a.test", "https://notcorp.test", "https://b.test", "https://11.0.0.1"] {
            assert_eq!(proxy(url).as_deref(), Some("http://proxy.test:3128/"), "{url}");
        }
        for url in
            ["http://a.test", "https://git.corp.test", "https://b.test:8443", "https://10.1.1.1", "https://[::1]"]
        {
            assert_eq!(proxy(url), None, "{url}");
        }
    }
}
