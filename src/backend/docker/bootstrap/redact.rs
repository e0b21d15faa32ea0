//! Takes secrets out of commands and their output, before those reach a condition or a log.

use std::sync::LazyLock;

use regex::Regex;

use crate::backend::pattern;

/// What a secret looks like. The groups are the parts of the match that stay, before and after it.
static SECRETS: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        // The tail of an output can start in the middle of a key.
        r"(?s)()\A.*-----END [A-Z ]*PRIVATE KEY-----",
        r"\b([a-z0-9]{6}\.)[a-z0-9]{16}\b",
        // A JSON web token, such as a service account's.
        r"()eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        r"(?i)\b(bearer +|authorization: *basic +)[\w.+/=-]+",
        r"(://[^\s/:@]+:)[^\s/@]+(@)",
        r#"(?i)((?:token|password|passwd|secret|[_-]key|key-data)"?(?:=|: +)["']?|--(?:token|password|certificate-key) +["']?)[^\s"'`]+"#,
        // An encoded key, or kubeadm's certificate key. A digest follows a colon, and is no secret.
        r#"(?m)(^|[\s="'])[A-Za-z0-9+][A-Za-z0-9+/]{59,}=*"#,
    ]
    .map(pattern)
});

pub(crate) fn redact(text: &str) -> String {
    SECRETS.iter().fold(text.to_owned(), |text, secret| secret.replace_all(&text, "${1}<redacted>${2}").into_owned())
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
}
