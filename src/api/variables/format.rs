//! The formats of strings that Kubernetes knows.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::api::duration;
use crate::api::naming::{MAX_LABEL_LENGTH, is_subdomain};

/// A format that Kubernetes does not know accepts everything.
pub(super) fn accepts(format: &str, text: &str) -> bool {
    match format.replace('-', "").as_str() {
        "bsonobjectid" => is_hex(text, 24),
        "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
        "cidr" => is_cidr(text),
        "creditcard" => is_card_number(text),
        "date" => is_date(text),
        "datetime" => is_date_time(text),
        "duration" => seconds(text).is_some(),
        "email" => is_email(text),
        "hexcolor" => [3, 6].into_iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), length)),
        "hostname" => is_hostname(text),
        "ipv4" => ipv4(text).is_some(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "isbn" => is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10(text),
        "isbn13" => is_isbn13(text),
        "k8slongname" => is_subdomain(text),
        "k8sshortname" => is_subdomain(text) && !text.contains('.') && text.len() <= MAX_LABEL_LENGTH,
        "mac" => is_mac(text),
        "rgbcolor" => is_rgb(text),
        "ssn" => has_shape(&text.replace(' ', "-"), "000-00-0000"),
        "uri" => is_uri(text),
        "uuid" => uuid_digits(text).is_some(),
        "uuid3" => is_uuid_of('3', text),
        "uuid4" => is_uuid_of('4', text),
        "uuid5" => is_uuid_of('5', text),
        _ => true,
    }
}

/// The length of a Go duration, or of one in words such as `3 days`.
pub(super) fn seconds(text: &str) -> Option<f64> {
    const UNITS: [(&[&str], &str, f64); 8] = [
        (&["ns"], "nano", 1e-9),
        (&["us", "µs"], "micro", 1e-6),
        (&["ms"], "milli", 1e-3),
        (&["s"], "sec", 1.0),
        (&["m"], "min", 60.0),
        (&["h", "hr"], "hour", 3600.0),
        (&["d"], "day", 86_400.0),
        (&["w", "wk"], "week", 604_800.0),
    ];
    let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    if let Ok(length) = duration::parse(unsigned) {
        return Some(sign * length.as_secs_f64());
    }
    let counts = text.split(|c: char| !c.is_ascii_digit()).filter(|count| !count.is_empty());
    let words = text.split(|c: char| c.is_ascii_digit()).skip(1).filter(|word| !word.is_empty());
    let terms = counts.zip(words).filter_map(|(count, word)| {
        let word = word.trim_start().split(|c: char| !c.is_alphabetic()).next()?.to_lowercase();
        let (.., unit) = UNITS.iter().find(|(short, long, _)| short.contains(&&*word) || word.starts_with(long))?;
        Some(count.parse::<f64>().ok()? * unit)
    });
    terms.reduce(|sum, term| sum + term)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// In `shape`, 0 stands for any digit.
fn has_shape(text: &str, shape: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(shape.bytes())
}

/// Kubernetes still allows leading zeros.
fn ipv4(text: &str) -> Option<Ipv4Addr> {
    let octets: Vec<u8> = text.split('.').map(decimal).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(Ipv4Addr::from)
}

fn decimal(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text.split_once('/') else { return false };
    let address = ipv4(address).map(IpAddr::from).or_else(|| address.parse().ok());
    address.zip(decimal(bits)).is_some_and(|(address, bits)| ipnet::IpNet::new(address, bits).is_ok())
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, width))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=MAX_LABEL_LENGTH).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    let is_top_level = |label: &str| label.chars().count() > 1 && label.chars().all(char::is_alphabetic);
    text.len() <= 255 && text.split('.').all(is_label) && text.rsplit_once('.').is_none_or(|(_, top)| is_top_level(top))
}

/// The address may have a name before it.
fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && !atom.contains(|c: char| c.is_whitespace() || c.is_control() || "()<>[]:;@\\,\"".contains(c))
    };
    let text = text.trim();
    let address = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')).map_or(text, |(_, address)| address);
    address.rsplit_once('@').is_some_and(|(local, domain)| {
        let quoted = local.len() > 2 && local.starts_with('"') && local.ends_with('"');
        (quoted || local.split('.').all(is_atom)) && domain.split('.').all(is_atom)
    })
}

/// An absolute URI or an absolute path.
fn is_uri(text: &str) -> bool {
    crate::render::url::Url::parse(text).is_ok_and(|url| !url.scheme.is_empty() || text.starts_with('/'))
}

fn is_date(text: &str) -> bool {
    has_shape(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let text = text.to_ascii_uppercase();
    let Some((date, rest)) = text.split_once('T') else { return false };
    let Some((time, zone)) = rest.find(['Z', '+', '-']).map(|at| rest.split_at(at)) else { return false };
    let (clock, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let within = |(part, limit): (&str, &str)| part < limit;
    is_date(date)
        && has_shape(clock, "00:00:00")
        && clock.split(':').zip(["24", "60", "60"]).all(within)
        && !fraction.is_empty()
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && ["Z", "+00:00", "-00:00"].iter().any(|shape| has_shape(zone, shape))
}

/// Each hyphen may be left out.
fn uuid_digits(text: &str) -> Option<String> {
    let (mut digits, mut rest) = (String::new(), text);
    for length in [8, 4, 4, 4, 12] {
        let unjoined = rest.strip_prefix('-').filter(|_| !digits.is_empty()).unwrap_or(rest);
        let (group, tail) = unjoined.split_at_checked(length)?;
        digits.push_str(group);
        rest = tail;
    }
    (rest.is_empty() && is_hex(&digits, 32)).then_some(digits)
}

fn is_uuid_of(version: char, text: &str) -> bool {
    uuid_digits(text).is_some_and(|digits| {
        let has_variant = digits.chars().nth(16).is_some_and(|variant| "89abAB".contains(variant));
        digits.chars().nth(12) == Some(version) && (version == '3' || has_variant)
    })
}

fn is_rgb(text: &str) -> bool {
    let channels = text.strip_prefix("rgb(").and_then(|text| text.strip_suffix(')')).unwrap_or_default();
    channels.split(',').count() == 3 && channels.split(',').all(|channel| decimal(channel.trim()).is_some())
}

fn digits(text: &str) -> Option<Vec<u32>> {
    text.chars().filter(|c| !matches!(c, ' ' | '-')).map(|c| c.to_digit(10)).collect()
}

fn is_isbn10(text: &str) -> bool {
    let (body, ten) = text.strip_suffix('X').map_or((text, None), |body| (body, Some(10)));
    digits(body).is_some_and(|mut digits| {
        digits.extend(ten);
        digits.len() == 10 && digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0
    })
}

fn is_isbn13(text: &str) -> bool {
    digits(text).filter(|digits| digits.len() == 13).is_some_and(|digits| {
        digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10 == 0
    })
}

/// A number is checked by Luhn's digit.
fn is_card_number(text: &str) -> bool {
    digits(text).filter(|digits| (13..=16).contains(&digits.len())).is_some_and(|digits| {
        let weighted = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
        weighted.map(|term| term / 10 + term % 10).sum::<u32>() % 10 == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_takes_its_own_and_refuses_a_near_miss() {
        let cases = [
            ("bsonobjectid", "0123456789abcdef01234567", "0123456789abcdef0123456"),
            ("byte", "aGk=", "aGk"),
            ("cidr", "fd00::/64", "10.0.0.0/33"),
            ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
            ("date", "2024-02-29", "2024-2-9"),
            ("date-time", "2024-02-29T23:59:59.5-01:00", "2024-02-29T24:00:00Z"),
            ("duration", "2 weeks", "2 fortnights"),
            ("email", "Ops <on.call@example.test>", "on..call@example.test"),
            ("hexcolor", "#0af", "#0afa"),
            ("hostname", "node-1.example.test", "node-.example.test"),
            ("ipv4", "10.0.0.010", "10.0.0.256"),
            ("ipv6", "::1", ":::1"),
            ("isbn10", "0-8044-2957-X", "0-8044-2957-9"),
            ("isbn13", "978-0-306-40615-7", "978-0-306-40615-8"),
            ("k8s-long-name", "a.b", "a.B"),
            ("k8s-short-name", "a-b", "a.b"),
            ("mac", "02:00:5e:10:00:01", "02:00:5e:10:00"),
            ("rgbcolor", "rgb(0, 128, 255)", "rgb(0, 128, 256)"),
            ("ssn", "000-12-3456", "000-123-456"),
            ("uri", "https://example.test/a?b", "example.test/a"),
            ("uuid4", "00000000-0000-4000-8000-000000000000", "00000000-0000-4000-0000-000000000000"),
        ];
        for (format, good, bad) in cases {
            assert_eq!([good, bad].map(|text| accepts(format, text)), [true, false], "{format}");
        }
        assert!(accepts("unheard-of", "anything"));
    }

    #[test]
    fn a_duration_may_be_negative_or_in_words() {
        assert_eq!(["-1m30s", "1d 2 hours"].map(seconds), [Some(-90.0), Some(93_600.0)]);
    }
}
