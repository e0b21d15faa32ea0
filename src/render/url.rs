//! URLs as Go reads and writes them. Unlike browsers, it normalises nothing but the scheme, and takes relative ones.

use percent_encoding::percent_decode_str;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Url {
    pub(crate) scheme: String,
    /// All that follows the scheme, where that does not start with a slash.
    pub(crate) opaque: String,
    /// Escaped, unlike the host, the path and the fragment.
    pub(crate) userinfo: String,
    pub(crate) host: String,
    pub(crate) path: String,
    /// The text as it was written.
    pub(crate) query: String,
    pub(crate) fragment: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the URL has {0}")]
pub(crate) struct InvalidUrl(&'static str);

const IN_USERINFO: &str = "$&+,;=";
const IN_HOST: &str = "!$&'()*+,;=:[]<>\"";
const IN_PATH: &str = "$&+,/:;=@";
const IN_FRAGMENT: &str = "$&+,/:;=?@!()*";

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, InvalidUrl> {
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        if text.contains(|c: char| c.is_ascii_control()) {
            return Err(InvalidUrl("a control character"));
        }
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self {
            scheme: scheme.to_lowercase(),
            query: query.into(),
            fragment: unescape(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !rest.starts_with('/') {
            return Ok(Self { opaque: rest.into(), ..url });
        }
        if starts_like_a_scheme(rest) {
            return Err(InvalidUrl("a colon in the first part of its path"));
        }
        if let Some(after) = rest.strip_prefix("//").filter(|after| !scheme.is_empty() || !after.starts_with('/')) {
            let authority;
            (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            (url.userinfo, url.host) = (normal_userinfo(userinfo)?, parse_host(host)?);
        }
        Ok(Self { path: unescape(rest)?, ..url })
    }

    /// The host without its port or brackets.
    pub(crate) fn hostname(&self) -> &str {
        let host = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(&*self.host, |(host, _)| host);
        host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
    }

    pub(crate) fn port(&self) -> &str {
        self.host.rsplit_once(':').map(|(_, port)| port).filter(|port| is_port(port)).unwrap_or_default()
    }

    /// As it stands in `source`, which the URL was read from, if it is well escaped there. So `%2F` stays.
    pub(crate) fn escaped_path(&self, source: &str) -> String {
        let before_query = source.split(['?', '#']).next().unwrap_or_default();
        let start = before_query.rmatch_indices('/').map(|(at, _)| at);
        let slashes = self.path.matches('/').count().saturating_sub(before_query.to_uppercase().matches("%2F").count());
        let written = start.take(slashes).last().and_then(|at| before_query.get(at..)).filter(|written| {
            written.bytes().all(|byte| is_plain(byte, "!$&'()*+,;=:@[]%/"))
                && unescape(written).is_ok_and(|it| it == self.path)
        });
        written.map_or_else(|| escape(self.path.as_bytes(), IN_PATH), str::to_owned)
    }

    /// The query's names and values, but for those that are malformed.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        self.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')).filter_map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Some((unescape(&name.replace('+', " ")).ok()?, unescape(&value.replace('+', " ")).ok()?))
        })
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let when = |condition: bool, text: &'static str| if condition { text } else { "" };
        let Self { scheme, opaque, userinfo, host, path, query, fragment } = self;
        write!(f, "{scheme}{}{opaque}", when(!scheme.is_empty(), ":"))?;
        if opaque.is_empty() {
            let has_authority = !host.is_empty() || !userinfo.is_empty();
            f.write_str(when(has_authority || (!scheme.is_empty() && !path.is_empty()), "//"))?;
            write!(f, "{userinfo}{}{}", when(!userinfo.is_empty(), "@"), escape(host.as_bytes(), IN_HOST))?;
            f.write_str(when(!host.is_empty() && !path.is_empty() && !path.starts_with('/'), "/"))?;
            f.write_str(when(scheme.is_empty() && !has_authority && starts_like_a_scheme(path), "./"))?;
            f.write_str(&escape(path.as_bytes(), IN_PATH))?;
        }
        write!(f, "{}{query}", when(!query.is_empty(), "?"))?;
        write!(f, "{}{}", when(!fragment.is_empty(), "#"), escape(fragment.as_bytes(), IN_FRAGMENT))
    }
}

pub(super) fn escape_query(text: &[u8]) -> String {
    escape(text, " ").replace(' ', "+")
}

/// A user, and perhaps a password, with just the escapes that they need.
pub(super) fn normal_userinfo(text: &str) -> Result<String, InvalidUrl> {
    if !text.bytes().all(|byte| is_plain(byte, "!$&'()*+,;=:%@")) {
        return Err(InvalidUrl("a user or password that needs escaping"));
    }
    let parts = text.splitn(2, ':').map(|part| Ok(escape(unescape(part)?.as_bytes(), IN_USERINFO)));
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(":"))
}

fn parse_host(host: &str) -> Result<String, InvalidUrl> {
    let after_name = match host.strip_prefix('[') {
        Some(rest) => rest.rsplit_once(']').ok_or(InvalidUrl("a [ that is not closed"))?.1,
        None => host.rfind(':').map_or("", |colon| host.split_at(colon).1),
    };
    if !after_name.is_empty() && !after_name.strip_prefix(':').is_some_and(is_port) {
        return Err(InvalidUrl("a port that is no number"));
    }
    if !host.bytes().all(|byte| !byte.is_ascii() || byte == b'%' || is_plain(byte, IN_HOST)) {
        return Err(InvalidUrl("a character that no host name has"));
    }
    unescape(host)
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn starts_like_a_scheme(path: &str) -> bool {
    path.split('/').next().is_some_and(|first| first.contains(':'))
}

fn is_plain(byte: u8, also: &str) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || also.as_bytes().contains(&byte)
}

fn escape(text: &[u8], plain: &str) -> String {
    let written = |&byte: &u8| if is_plain(byte, plain) { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.iter().map(written).collect()
}

fn unescape(text: &str) -> Result<String, InvalidUrl> {
    let starts_with_hex = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(starts_with_hex) {
        return Err(InvalidUrl("a % without two hexadecimal digits"));
    }
    Ok(percent_decode_str(text).decode_utf8_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_written_as_it_was_read() {
        for text in ["https://me:p%2Fw@[::1]:80/a%20b/..?q=%zz#f", "//host", "a/b?c", "urn:x:y", "file:///etc", ""] {
            assert_eq!(Url::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_malformed_url_is_refused() {
        for text in [":a", "10.0.0.1:80", "http://a b", "http://a:b", "http://[::1", "/%z", "a\n"] {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }
}
