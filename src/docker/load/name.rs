//! The names of images, as containerd has them.

use crate::api::loaded_images::is_reference;

/// What the kubelet asks for when a pod names `image`. `None` if no image can be called that.
pub(crate) fn in_full(image: &str) -> Option<String> {
    let (tagged, digest) = image.split_once('@').map_or((image, None), |(tagged, digest)| (tagged, Some(digest)));
    let (repository, tag) = match tagged.rsplit_once(':') {
        // Otherwise the colon is that of a registry's port.
        Some((repository, tag)) if !tag.contains('/') => (repository, tag),
        _ => (tagged, "latest"),
    };
    let (registry, path) = match repository.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
        _ => ("docker.io", repository),
    };
    if !is_reference(image) || [path, tag].contains(&"") || path.contains(|c: char| c.is_ascii_uppercase()) {
        return None;
    }
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    Some(match digest {
        Some(digest) => format!("{registry}/{library}{path}@{digest}"),
        None => format!("{registry}/{library}{path}:{tag}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_completed_as_the_kubelet_would() {
        let cases = [
            ("app", Some("docker.io/library/app:latest")),
            ("team/app:V1", Some("docker.io/team/app:V1")),
            ("index.docker.io/app:1", Some("docker.io/library/app:1")),
            ("localhost/app", Some("localhost/app:latest")),
            ("localhost:5001/app", Some("localhost:5001/app:latest")),
            ("example.test/a/b:1@sha256:00", Some("example.test/a/b@sha256:00")),
            ("App", None),
            ("app:", None),
            ("-app", None),
            ("a/../b", None),
            ("a\" b", None),
            ("", None),
        ];
        for (given, expected) in cases {
            assert_eq!(in_full(given).as_deref(), expected, "{given}");
        }
    }
}
