//! URLs, addresses and ranges of addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;

use super::super::super::format;
use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Cidr, Int, Ip};
use super::super::value::{Fault, Outcome};
use crate::render::url::Url;

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    use Value::String as Text;

    Ok(match (name, arguments) {
        ("isURL", [Text(text)]) => Bool(parse_url(text).is_ok()),
        ("url", [Text(text)]) => Value::Url(Rc::new((parse_url(text)?, text.clone()))),
        (_, [Value::Url(url)]) => of_url(name, &url.0, &url.1, budget)?,
        ("isIP", [Text(text)]) => Bool(parse_ip(text).is_ok()),
        ("ip", [Text(text)]) => Ip(parse_ip(text)?),
        ("ip.isCanonical", [Text(text)]) => Bool(parse_ip(text)?.to_string() == **text),
        (_, [Ip(address)]) => of_ip(name, *address)?,
        ("isCIDR", [Text(text)]) => Bool(parse_cidr(text).is_ok()),
        ("cidr", [Text(text)]) => Cidr(parse_cidr(text)?),
        (".containsIP", [Cidr(range), Ip(address)]) => Bool(range.contains(address)),
        (".containsIP", [Cidr(range), Text(text)]) => Bool(range.contains(&parse_ip(text)?)),
        (".containsCIDR", [Cidr(range), Cidr(inner)]) => Bool(range.contains(inner)),
        (".containsCIDR", [Cidr(range), Text(text)]) => Bool(range.contains(&parse_cidr(text)?)),
        (".ip", [Cidr(range)]) => Ip(range.addr()),
        (".masked", [Cidr(range)]) => Cidr(range.trunc()),
        (".prefixLength", [Cidr(range)]) => Int(range.prefix_len().into()),
        _ => return Err(Fault::Mismatch),
    })
}

fn parse_url(text: &str) -> Outcome<Url> {
    Ok(Url::parse(text)
        .ok()
        .filter(|_| format::accepts("uri", text))
        .ok_or("a string is not an absolute URL or path")?)
}

fn of_url(name: &str, url: &Url, text: &str, budget: &mut Budget) -> Outcome {
    Ok(match name {
        ".getScheme" => Value::text(&url.scheme),
        ".getHost" => Value::text(&url.host),
        ".getHostname" => Value::text(url.hostname()),
        ".getPort" => Value::text(url.port()),
        ".getEscapedPath" => Value::text(url.escaped_path(text)),
        ".getQuery" => {
            let mut query = BTreeMap::<_, Vec<_>>::new();
            for (key, value) in url.parameters() {
                budget.spend(10)?;
                query.entry(key).or_default().push(Value::text(value));
            }
            Value::object(query.into_iter().map(|(key, values)| (key.into(), Value::List(values.into()))))
        }
        _ => return Err(Fault::Mismatch),
    })
}

/// An IPv4 address within an IPv6 one could pass for either, so Kubernetes takes none.
fn parse_ip(text: &str) -> Outcome<IpAddr> {
    let address = text.parse::<IpAddr>().ok().filter(|address| address.to_canonical() == *address);
    Ok(address.ok_or("a string is not an IP address")?)
}

fn parse_cidr(text: &str) -> Outcome<IpNet> {
    let read = || {
        let (address, bits) = text.split_once('/')?;
        IpNet::new(parse_ip(address).ok()?, bits.parse().ok().filter(|number: &u8| number.to_string() == bits)?).ok()
    };
    Ok(read().ok_or("a string is not a range of addresses such as 10.0.0.0/8")?)
}

fn of_ip(name: &str, address: IpAddr) -> Outcome {
    let (is_link_local, is_link_local_multicast, is_broadcast) = match address {
        IpAddr::V4(it) => (it.is_link_local(), it.octets().starts_with(&[224, 0, 0]), it.is_broadcast()),
        IpAddr::V6(it) => (it.is_unicast_link_local(), (it.to_bits() >> 112) & 0xff0f == 0xff02, false),
    };
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    Ok(match name {
        ".family" => Int(if address.is_ipv4() { 4 } else { 6 }),
        ".isLoopback" => Bool(address.is_loopback()),
        ".isUnspecified" => Bool(address.is_unspecified()),
        ".isLinkLocalUnicast" => Bool(is_link_local),
        ".isLinkLocalMulticast" => Bool(is_link_local_multicast),
        ".isGlobalUnicast" => Bool(!(is_special || is_link_local || is_broadcast)),
        _ => return Err(Fault::Mismatch),
    })
}
