//! The address by which a rootless engine's containers reach this machine.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

/// The one on the network of its default route. Only Linux tells.
pub(crate) fn outward() -> Option<Ipv4Addr> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    choose(&read("/proc/net/route"), &read("/proc/net/fib_trie"))
}

/// With no default route, any that is not loopback's will do.
fn choose(routes: &str, trie: &str) -> Option<Ipv4Addr> {
    let address = |hex: &str| u32::from_str_radix(hex, 16).ok().map(|word| Ipv4Addr::from(word.to_ne_bytes()));
    let routes: Vec<_> = routes
        .lines()
        .filter_map(|line| {
            let columns: Vec<_> = line.split_whitespace().collect();
            Some((*columns.first()?, Ipv4Net::with_netmask(address(columns.get(1)?)?, address(columns.get(7)?)?).ok()?))
        })
        .collect();
    let default = routes.iter().find(|(_, range)| range.prefix_len() == 0).map(|(interface, _)| *interface);
    let is_outward = |own: &Ipv4Addr| {
        routes.iter().any(|(interface, it)| Some(*interface) == default && it.prefix_len() > 0 && it.contains(own))
    };
    let entries = trie.lines().zip(trie.lines().skip(1)).filter(|(_, kind)| kind.trim() == "/32 host LOCAL");
    let own = entries.filter_map(|(entry, _)| entry.rsplit(' ').next()?.parse::<Ipv4Addr>().ok());
    own.filter(|own| !own.is_loopback()).min_by_key(|own| !is_outward(own))
}

#[cfg(test)]
#[cfg(target_endian = "little")]
mod tests {
    use super::*;

    #[test]
    fn the_address_beside_the_default_route_is_preferred() {
        let routes = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                      wlan0 00000000 010200C0 0003 0 0 600 00000000\n\
                      virbr0 0000000A 00000000 0001 0 0 0 00FFFFFF\n\
                      wlan0 000200C0 00000000 0001 0 0 600 00FFFFFF\n";
        let trie = "  |-- 10.0.0.1\n     /32 host LOCAL\n  |-- 127.0.0.1\n     /32 host LOCAL\n  \
                    |-- 192.0.2.0\n     /24 link UNICAST\n  |-- 192.0.2.7\n     /32 host LOCAL\n";

        assert_eq!(choose(routes, trie), Some(Ipv4Addr::new(192, 0, 2, 7)));
        assert_eq!(choose("", trie), Some(Ipv4Addr::new(10, 0, 0, 1)));
        assert_eq!(choose(routes, ""), None);
    }
}
