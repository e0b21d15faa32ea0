//! Reading `--mount`.

use crate::api::host::Mount;

/// `HOST_PATH[:NODE_PATH][:ro]`. The host's path must exist, or Docker would make a folder there that is root's.
pub(crate) fn parse(text: &str) -> Result<Mount, String> {
    let (host, node, read_only) = split(text);
    let resolved = std::fs::canonicalize(host).map_err(|error| {
        let hint = if host.contains(':') { ". A path in the node begins with /" } else { "" };
        format!("cannot find {host:?}: {error}{hint}")
    })?;
    let host_path = resolved.into_os_string().into_string().map_err(|path| format!("{path:?} is not UTF-8"))?;
    // As it was written, since a link may lead elsewhere, such as from /tmp to /private/tmp.
    let written = Some(host).filter(|host| host.starts_with('/') && !host.contains(".."));
    Ok(Mount { container_path: node.or(written).unwrap_or(&host_path).to_owned(), host_path, read_only })
}

/// From the right, so that a path may hold colons.
fn split(text: &str) -> (&str, Option<&str>, bool) {
    let (paths, read_only) = match text.rsplit_once(':') {
        Some((paths, access @ ("ro" | "rw"))) => (paths, access == "ro"),
        _ => (text, false),
    };
    match paths.rfind(":/") {
        Some(colon) => (&paths[..colon], Some(&paths[colon + 1..]), read_only),
        None => (paths, None, read_only),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_any_character() {
        let cases = [
            ("data", ("data", None, false)),
            ("data:ro", ("data", None, true)),
            ("./my files:/in:rw", ("./my files", Some("/in"), false)),
            ("/a:b,c=$d:/e:f:ro", ("/a:b,c=$d", Some("/e:f"), true)),
        ];
        for (text, expected) in cases {
            assert_eq!(split(text), expected);
        }
    }

    #[test]
    fn a_relative_path_is_resolved_and_a_missing_one_refused() {
        let here = std::fs::canonicalize(".").unwrap().display().to_string();
        assert_eq!(parse(".:ro"), Ok(Mount { host_path: here.clone(), container_path: here, read_only: true }));
        assert!(parse("no-such-folder:/in").unwrap_err().starts_with("cannot find \"no-such-folder\""));
        assert!(parse(".:in").unwrap_err().ends_with("begins with /"));
    }
}
