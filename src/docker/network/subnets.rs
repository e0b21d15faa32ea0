//! Choosing subnets.
//!
//! A network is a /22. Addresses in its lower half are pinned by capdock. The engine hands out only the upper half, so
//! a container that someone else attaches never takes the address of a stopped node.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::Range,
};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const IPV4_PREFIX: u8 = 22;
/// Positions in a subnet that may be pinned. The gateway is at 1.
pub(super) const PINNED: Range<u32> = 2..1 << (31 - IPV4_PREFIX);

#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    pub(super) ipv4: IpNet,
    pub(super) ipv6: IpNet,
}

/// The first subnets that overlap none of `taken`.
///
/// Manifests put pods and Services in 10/8 and 192.168/16, which leaves 172.16/12. Docker gives that away in /16s from
/// the bottom, and clouds favour its top, so homes are packed downwards from 172.29.
pub(super) fn choose(taken: &[IpNet]) -> Option<Layout> {
    let is_free = |range: &IpNet| !taken.iter().any(|other| other.contains(range) || range.contains(other));
    let blocks = (16..=29).rev().flat_map(|second| (0..=u8::MAX).step_by(4).map(move |third| (second, third)));
    blocks
        .map(|(second, third)| {
            let ipv6 = Ipv6Addr::new(0xfdca, 0xd0c, u16::from(second), u16::from(third), 0, 0, 0, 0);
            Layout {
                ipv4: Ipv4Net::new_assert(Ipv4Addr::new(172, second, third, 0), IPV4_PREFIX).into(),
                ipv6: Ipv6Net::new_assert(ipv6, 64).into(),
            }
        })
        .find(|layout| is_free(&layout.ipv4) && is_free(&layout.ipv6))
}

/// The part of a subnet that is left to the engine.
pub(super) fn dynamic_part(range: IpNet) -> Option<IpNet> {
    match range {
        IpNet::V4(_) => range.subnets(IPV4_PREFIX + 1).ok()?.nth(1),
        // Older engines mishandle a range that starts 2^63 addresses in.
        IpNet::V6(_) => range.subnets(112).ok()?.nth(1),
    }
}

pub(super) fn address_at(range: IpNet, position: u32) -> IpAddr {
    match range.network() {
        IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | position).into(),
        IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | u128::from(position)).into(),
    }
}

/// Where this host sends IPv4 traffic other than by default. Off Linux the engine's networks are in a virtual machine,
/// and the list is empty.
pub(crate) fn host_routes() -> Vec<IpNet> {
    parse_routes(&std::fs::read_to_string("/proc/net/route").unwrap_or_default())
}

/// Leaves out a route that a wider or equal one of the same interface covers. So two that overlap lead to different places.
fn parse_routes(table: &str) -> Vec<IpNet> {
    let address = |hex: &str| u32::from_str_radix(hex, 16).ok().map(|word| Ipv4Addr::from(word.to_ne_bytes()));
    let route = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let range = Ipv4Net::with_netmask(address(columns.get(1)?)?, address(columns.get(7)?)?).ok()?;
        Some((columns.first()?.to_string(), range))
    };
    // A VPN overrides the default route with a few very wide ones, which claim no particular range.
    let routes: BTreeSet<_> = table.lines().filter_map(route).filter(|(_, range)| range.prefix_len() >= 8).collect();
    let is_covered = |(device, range): &(String, Ipv4Net)| {
        routes.iter().any(|(other, wider)| other == device && wider != range && wider.contains(range))
    };
    routes.iter().filter(|route| !is_covered(route)).map(|(_, range)| IpNet::V4(*range)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(texts: &[&str]) -> Vec<IpNet> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_subnet_avoids_whatever_overlaps_it() {
        let cases: [(&[_], _); 5] = [
            (&["172.17.0.0/16"], Some("172.29.0.0/22")),
            (&["172.29.1.7/32"], Some("172.29.4.0/22")),
            (&["fdca:d0c:1d::/64"], Some("172.29.4.0/22")),
            (&["172.28.0.0/15"], Some("172.27.0.0/22")),
            (&["172.16.0.0/12"], None),
        ];
        for (taken, expected) in cases {
            let chosen = choose(&ranges(taken)).map(|layout| layout.ipv4.to_string());
            assert_eq!(chosen.as_deref(), expected, "{taken:?}");
        }
    }

    #[test]
    fn pinned_addresses_are_in_the_subnet_and_never_the_engines_to_give() {
        let Layout { ipv4, ipv6 } = choose(&[]).unwrap();
        for range in [ipv4, ipv6] {
            let dynamic = dynamic_part(range).unwrap();
            let mut pinned = PINNED.map(|position| address_at(range, position));
            assert!(pinned.all(|address| range.contains(&address) && !dynamic.contains(&address)));
        }
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn default_routes_claim_nothing_and_an_interface_claims_a_range_once() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n\
                     eth0 00000000 010200C0 0003 0 0 0 00000000 0 0 0\n\
                     tun0 00000080 0100080A 0003 0 0 0 00000080 0 0 0\n\
                     tun0 00011DAC 00000000 0001 0 0 0 00FFFFFF 0 0 0\n\
                     tun0 00001DAC 00000000 0001 0 0 100 0000FFFF 0 0 0\n\
                     tun0 00001DAC 00000000 0001 0 0 0 0000FFFF 0 0 0\n";
        assert_eq!(parse_routes(table), ranges(&["172.29.0.0/16"]));
    }
}
