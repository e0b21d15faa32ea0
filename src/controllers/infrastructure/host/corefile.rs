//! The host's name in a Corefile. It has a server block of its own, which upgrades and users' edits pass by.

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;

use crate::api::host::HOST_NAME;
use crate::render;

/// The Corefile in which the host has these addresses, or with none has no name. `None` if it is that already.
pub(super) fn naming_host(corefile: &str, addresses: &[IpAddr]) -> Option<String> {
    // kubeadm's upgrade drops comments and indents anew, so the block is known by its shape.
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        let name = regex::escape(HOST_NAME);
        render::regex(&format!(r"(?m)^{name}:53 \{{\s+hosts /dev/null \{{((?:\s+\S+ {name})+)\s+\}}\s+\}}\r?\n?"))
    });
    let rest = OURS.replace(corefile, "");
    let is_users = rest.lines().any(|line| line.split('#').next().is_some_and(|code| code.contains(HOST_NAME)));
    let wanted = if is_users { &[] } else { addresses };
    let entries = OURS.captures(corefile).and_then(|found| found.get(1)).map_or("", |entries| entries.as_str());
    if entries.split_whitespace().filter_map(|word| word.parse::<IpAddr>().ok()).eq(wanted.iter().copied()) {
        return None;
    }
    let entries: String = wanted.iter().map(|address| format!("        {address} {HOST_NAME}\n")).collect();
    Some(match wanted {
        [] => rest.into_owned(),
        _ => format!("{}\n{HOST_NAME}:53 {{\n    hosts /dev/null {{\n{entries}    }}\n}}\n", rest.trim_end()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBEADMS: &str = ".:53 {\n    forward . /etc/resolv.conf\n    reload\n}\n";

    fn addresses(texts: &[&str]) -> Vec<IpAddr> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn the_name_is_added_once_follows_the_address_and_leaves_no_trace() {
        let (first, second) = (addresses(&["172.29.0.1", "fd00::1"]), addresses(&["172.29.4.1"]));

        let named = naming_host(KUBEADMS, &first).unwrap();

        assert!(named.starts_with(KUBEADMS) && named.contains("        fd00::1 host.docker.internal\n"), "{named}");
        assert_eq!(naming_host(&named, &first), None);
        assert_eq!(naming_host(&named.replace("    ", "\t").replace('\n', "\r\n"), &first), None);
        assert_eq!(naming_host(&named, &second), naming_host(KUBEADMS, &second));
        assert_eq!(naming_host(&named, &[]).unwrap(), KUBEADMS);
        assert_eq!(naming_host(KUBEADMS, &[]), None);
    }

    #[test]
    fn a_users_own_entry_wins_and_a_comment_is_none() {
        let host = addresses(&["172.29.0.1"]);
        let own = |corefile: &str| corefile.replace("reload", "rewrite name host.docker.internal laptop.example");

        assert_eq!(naming_host(&own(KUBEADMS), &host), None);
        assert_eq!(naming_host(&own(&naming_host(KUBEADMS, &host).unwrap()), &host), Some(own(KUBEADMS)));
        assert!(naming_host(&format!("# No host.docker.internal yet.\n{KUBEADMS}"), &host).is_some());
    }
}
