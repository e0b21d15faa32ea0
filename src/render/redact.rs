//! Takes what looks like a secret out of a text.

use std::sync::LazyLock;

use regex::Regex;

use super::regex;

pub(crate) const REDACTED: &str = "<redacted>";

/// In each pattern, the groups are the parts of the match that stay, before and after the secret.
static IN_URLS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        // People leave an `@` or a `/` in a password unescaped. Digits alone before a `/` are a port.
        r#"(://[^\s/:@\["\\]*:)(?:[^\s/"\\]*|\d*[^\s\d/"\\][^\s"\\@]*)(@)"#,
        // A user with no password is a token.
        r#"(://)[^\s/:@"\\]+(@)"#,
        // A proxy needs no scheme, and neither does a database in Go.
        r#"((?:^|[\s="'])[\w.%-]+:)[^\s/"\\]+(@(?:[\w.-]+:\d+\b|tcp\())"#,
        // The API server quotes the address of a webhook that it could not call.
        r"(/(?:mutate|validate|convert)/)[0-9a-f]{32}",
    ]
    .map(regex)
});

static ELSEWHERE: LazyLock<[Regex; 10]> = LazyLock::new(|| {
    let name = r"token|password|passwd|passphrase|secret|credentials?|(?:\b|_)(?:pass|pwd?)|apikey|[_-]key|key-data";
    let label = format!(r#"(?i:(?:{name})(?:"?=|"?: +|":)|--(?:token|password|certificate-key) +)"#);
    [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        // The tail of an output can start in the middle of a key.
        r"(?s)()\A.*-----END [A-Z ]*PRIVATE KEY-----",
        r"\b([a-z0-9]{6}\.)[a-z0-9]{16}\b",
        // A JSON web token, such as a service account's.
        r"()eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r"(?i)\b(bearer +|authorization: *basic +)[\w.+/=-]+",
        &format!(r#"({label}["'])[^\n"']+(["'])"#),
        &format!(r#"({label}["']?)[^\s"'`]+"#),
        // The kubelet prints all of a container that it cannot start.
        r"(EnvVar\{Name:[^,]*,Value:).+?(,ValueFrom:)",
        r"(Container\{Name:[^,]*,Image:[^,]*,Command:).+?(,WorkingDir:)",
        // An encoded key, or kubeadm's certificate key. A digest follows a colon, and is no secret.
        r#"(?m)(^|[\s="'])[A-Za-z0-9+][A-Za-z0-9+/]{59,}=*"#,
    ]
    .map(regex)
});

/// For commands, their output and others' logs.
pub(crate) fn redact(text: &str) -> String {
    redact_urls(replace(ELSEWHERE.as_slice(), text.to_owned()))
}

/// For capdock's own messages, whose prose must stay whole. Others' errors get into them, and quote URLs.
pub(crate) fn redact_urls(text: String) -> String {
    if text.contains('@') || text.contains("://") { replace(IN_URLS.as_slice(), text) } else { text }
}

/// What [`redact_urls`] would take out.
pub(crate) fn credentials_in(text: &str) -> impl Iterator<Item = &str> {
    IN_URLS.iter().flat_map(move |pattern| pattern.captures_iter(text)).filter_map(move |found| {
        text.get(found.get(1)?.end()..found.get(2).map_or(found.get(0)?.end(), |after| after.start()))
    })
}

fn replace(patterns: &[Regex], text: String) -> String {
    patterns.iter().fold(text, |text, secret| secret.replace_all(&text, "${1}<redacted>${2}").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_keys_and_passwords_are_taken_out() {
        let key = "0123456789abcdef".repeat(4);
        let cases = [
            ("Using abcdef.0123456789abcdef now".to_owned(), "Using abcdef.<redacted> now"),
            (format!("Using certificate key:\n{key}\ndone"), "Using certificate key:\n<redacted>\ndone"),
            ("a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nb".into(), "a\n<redacted>\nb"),
            ("MII\n-----END PRIVATE KEY-----\nb".into(), "<redacted>\nb"),
            ("with eyJhbGciOiJub25l.eyJzdWIiOiJh-_In0.c2ln now".into(), "with <redacted> now"),
            ("K3S_TOKEN=abc sh --password 'x y".into(), "K3S_TOKEN=<redacted> sh --password '<redacted> y"),
            (
                "curl -H 'Authorization: Bearer e.y' https://kim:pw@host/".into(),
                "curl -H 'Authorization: Bearer <redacted>' https://kim:<redacted>@host/",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(redact(&text), expected);
        }
    }

    #[test]
    fn digests_addresses_and_prose_stay() {
        let text = format!("sha256:{} at https://10.0.0.1:6443/healthz: the token has expired", "ab".repeat(32));
        assert_eq!(redact(&text), text);
    }

    #[test]
    fn a_password_is_known_under_a_short_name_in_quotes_and_in_the_kubelets_dump() {
        let texts = [
            "DB_PASS=% run",
            "MYSQL_PWD=%",
            r#"{"password":"%","user":"kim"}"#,
            "passphrase: '%'",
            "Env:[]EnvVar{EnvVar{Name:A,Value:%,ValueFrom:nil,},}",
            "&Container{Name:a,Image:b,Command:%,WorkingDir:,",
        ];
        for text in texts {
            let secret = if text.contains("=%") { "hunter2" } else { "hunter2 two" };
            assert_eq!(redact(&text.replace('%', secret)), text.replace('%', REDACTED));
        }
    }

    #[test]
    fn a_url_loses_its_credentials_however_they_are_written() {
        let cases = [
            ("redis://:%@cache:6379/0", "hunter2"),
            (r#"proxy "ftp://kim:%@proxy" of a@b.test"#, "p@ss:w"),
            ("http://kim:%@proxy:3128", "a/b#c"),
            ("https://%@git.test/a", "ghp_abc"),
            ("HTTP_PROXY=kim:%@proxy.test:3128", "hunter2"),
            (r#"Post "https://10.0.0.1:443/mutate/%?timeout=10s""#, "0123456789abcdef0123456789abcdef"),
        ];
        for (text, secret) in cases {
            let (whole, redacted) = (text.replace('%', secret), text.replace('%', REDACTED));
            assert_eq!(credentials_in(&whole).collect::<Vec<_>>(), [secret]);
            assert_eq!([whole, redacted.clone()].map(redact_urls), [redacted.as_str(); 2]);
        }
        for text in ["https://registry:5000/a@sha256:0a", "app:v1@sha256:0a", "https://[::1]:6443/a@b", "admin@demo"] {
            assert_eq!(redact_urls(text.to_owned()), text);
        }
    }
}
