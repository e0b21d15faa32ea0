//! The names of capdock's images and of the upstream images that they stand in for.

use std::fmt;

use serde::Serialize;

use super::versions;

/// The Kubernetes of the embedded API.
const API_VERSION: &str = "v1.34.3";

const DOCKER_HUB: [&str; 4] = ["docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"];
const OWN_NODE: &str = "capdock/node";
const OWN_LOAD_BALANCER: &str = "capdock/load-balancer";
const OWN_API: &str = "capdock/api";
const OWN_DAEMON: &str = "capdock/daemon";
const OWN_REGISTRY: &str = "capdock/registry";
const OWN_RELAY: &str = "capdock/relay";
/// For its Perl.
const UPSTREAM_RELAY: &str = "debian:13-slim";
/// The version that Debian has, so that one volume serves both.
const UPSTREAM_REGISTRY: &str = "registry:2.8.3";
const UPSTREAM_NODE: &str = "kindest/node";
const UPSTREAM_LOAD_BALANCER: &str = "kindest/haproxy";
pub(crate) const UPSTREAM_LOAD_BALANCER_TAG: &str = "v20230606-42a2262b";
const UPSTREAM_KUBERNETES: &str = "registry.k8s.io";
/// From the same series as Debian's, so that one set of flags and one data directory serve both.
const UPSTREAM_ETCD_TAG: &str = "3.5.21-0";

/// An image that capdock can build.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Recipe {
    /// For this Kubernetes version, with or without its `v`.
    Node(String),
    LoadBalancer,
    Registry,
    Relay,
    Api,
    /// The image of the running binary, under this version.
    Daemon(String),
}

impl Recipe {
    pub(crate) fn image(&self) -> String {
        match self {
            Self::Node(version) => format!("{OWN_NODE}:{}", tag(version)),
            Self::LoadBalancer => format!("{OWN_LOAD_BALANCER}:v1"),
            Self::Registry => format!("{OWN_REGISTRY}:v1"),
            Self::Relay => format!("{OWN_RELAY}:v1"),
            Self::Api => format!("{OWN_API}:{API_VERSION}"),
            Self::Daemon(version) => format!("{OWN_DAEMON}:{}", tag(version)),
        }
    }

    /// What together does the same job: three images for the API, none for the daemon, and otherwise one.
    pub(super) fn upstream_images(&self) -> Vec<String> {
        match self {
            Self::Node(version) => vec![format!("{UPSTREAM_NODE}:{}", tag(version))],
            Self::LoadBalancer => vec![format!("{UPSTREAM_LOAD_BALANCER}:{UPSTREAM_LOAD_BALANCER_TAG}")],
            Self::Registry => vec![UPSTREAM_REGISTRY.to_owned()],
            Self::Relay => vec![UPSTREAM_RELAY.to_owned()],
            Self::Api => {
                let ApiImages { etcd, api_server, controller_manager } = ApiImages::upstream();
                vec![etcd.image, api_server.image, controller_manager.image]
            }
            Self::Daemon(_) => Vec::new(),
        }
    }

    /// The recipe whose image can take the place of one that a manifest names.
    pub(super) fn standing_in_for(image: &str) -> Option<Self> {
        match split(image) {
            (OWN_NODE | UPSTREAM_NODE, Some(tag)) => Some(Self::Node(tag.into())),
            (UPSTREAM_LOAD_BALANCER, _) => Some(Self::LoadBalancer),
            _ => None,
        }
    }

    pub(super) fn role(&self) -> ImageRole {
        match self {
            Self::Node(_) => ImageRole::Node,
            Self::LoadBalancer => ImageRole::LoadBalancer,
            Self::Registry => ImageRole::Registry,
            Self::Relay => ImageRole::Relay,
            Self::Api => ImageRole::Api,
            Self::Daemon(_) => ImageRole::Daemon,
        }
    }

    /// The Kubernetes in the image, without the `v`.
    pub(super) fn kubernetes_version(&self) -> Option<&str> {
        match self {
            Self::Node(version) => Some(version.trim_start_matches('v')),
            Self::LoadBalancer | Self::Registry | Self::Relay | Self::Daemon(_) => None,
            Self::Api => Some(API_VERSION.trim_start_matches('v')),
        }
    }
}

/// What an image is for. Its text is also the name of its folder under `images/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ImageRole {
    Node,
    LoadBalancer,
    Registry,
    Relay,
    Api,
    Daemon,
}

impl ImageRole {
    pub(super) fn of(image: &str) -> Option<Self> {
        match split(image).0 {
            OWN_NODE | UPSTREAM_NODE => Some(Self::Node),
            OWN_LOAD_BALANCER | UPSTREAM_LOAD_BALANCER => Some(Self::LoadBalancer),
            OWN_REGISTRY => Some(Self::Registry),
            OWN_RELAY => Some(Self::Relay),
            _ if image == UPSTREAM_REGISTRY => Some(Self::Registry),
            _ if image == UPSTREAM_RELAY => Some(Self::Relay),
            OWN_API => Some(Self::Api),
            OWN_DAEMON => Some(Self::Daemon),
            _ => Recipe::Api.upstream_images().iter().any(|upstream| upstream == image).then_some(Self::Api),
        }
    }
}

impl fmt::Display for ImageRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "node",
            Self::LoadBalancer => "load-balancer",
            Self::Registry => "registry",
            Self::Relay => "relay",
            Self::Api => "api",
            Self::Daemon => "daemon",
        })
    }
}

/// The programs of the embedded API.
#[derive(Clone, Debug)]
pub(crate) struct ApiImages {
    pub(crate) etcd: Program,
    pub(crate) api_server: Program,
    pub(crate) controller_manager: Program,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) image: String,
    /// The container's entrypoint.
    pub(crate) executable: String,
}

impl ApiImages {
    pub(super) fn own() -> Self {
        Self::from_images(|_, _| Recipe::Api.image())
    }

    pub(super) fn upstream() -> Self {
        Self::from_images(|name, tag| format!("{UPSTREAM_KUBERNETES}/{name}:{tag}"))
    }

    fn from_images(image: impl Fn(&str, &str) -> String) -> Self {
        let program = |name, tag| Program { image: image(name, tag), executable: format!("/usr/local/bin/{name}") };
        Self {
            etcd: program("etcd", UPSTREAM_ETCD_TAG),
            api_server: program("kube-apiserver", API_VERSION),
            controller_manager: program("kube-controller-manager", API_VERSION),
        }
    }
}

/// Whether it is named as capdock's images are. On Docker Hub those names are not ours, so none may be pulled.
pub(crate) fn is_own(image: &str) -> bool {
    split(image).0.starts_with("capdock/")
}

/// The digest that an image of kind's is to be pulled by, if it is named by its tag alone.
pub(super) fn pinned_digest(image: &str) -> Option<&'static str> {
    match split(image) {
        (UPSTREAM_NODE, Some(tag)) if !image.contains('@') => versions::digest_of(tag),
        _ => None,
    }
}

/// A tag cannot hold the `+` of a version's build metadata.
fn tag(version: &str) -> String {
    format!("v{}", version.trim_start_matches('v').replace('+', "_"))
}

/// An image's repository, as `docker images` shows it, and its tag. A digest is dropped.
pub(super) fn split(image: &str) -> (&str, Option<&str>) {
    let image = image.split_once('@').map_or(image, |(tagged, _digest)| tagged);
    let is_docker_hub = |host: &str| DOCKER_HUB.iter().any(|it| it.eq_ignore_ascii_case(host.trim_end_matches(":443")));
    let image = image.split_once('/').filter(|(host, _)| is_docker_hub(host)).map_or(image, |(_, path)| path);
    match image.rsplit_once(':') {
        // Otherwise the colon is that of a registry's port.
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (image, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_becomes_a_tag_as_in_cluster_apis_docker_provider() {
        for (version, tag) in [("v1.34.3", "v1.34.3"), ("1.34.3", "v1.34.3"), ("v1.35.0-rc.1+abc", "v1.35.0-rc.1_abc")]
        {
            let recipe = Recipe::Node(version.into());
            assert_eq!(recipe.image(), format!("capdock/node:{tag}"));
            assert_eq!(recipe.upstream_images(), [format!("kindest/node:{tag}")]);
        }
    }

    #[test]
    fn only_kinds_images_have_stand_ins() {
        let node = Some(Recipe::Node("v1.33.4".into()));
        let cases = [
            ("kindest/node:v1.33.4", node.clone()),
            ("docker.io/kindest/node:v1.33.4@sha256:25a6", node.clone()),
            ("capdock/node:v1.33.4", node),
            ("kindest/haproxy:v20230510", Some(Recipe::LoadBalancer)),
            ("kindest/node@sha256:25a6", None),
            ("localhost:5000/kindest/node:v1.33.4", None),
            ("example/node:v1.33.4", None),
        ];
        for (image, recipe) in cases {
            assert_eq!(Recipe::standing_in_for(image), recipe, "{image}");
        }
    }

    #[test]
    fn every_image_that_may_be_chosen_is_listed_under_its_role() {
        let versioned = [Recipe::Node("v1.34.3".into()), Recipe::Daemon("1".into())];
        for recipe in versioned.into_iter().chain([Recipe::LoadBalancer, Recipe::Registry, Recipe::Relay, Recipe::Api])
        {
            for image in recipe.upstream_images().into_iter().chain([recipe.image()]) {
                assert_eq!(ImageRole::of(&image), Some(recipe.role()), "{image}");
            }
        }
        assert_eq!(ImageRole::of("debian:trixie"), None);
    }

    #[test]
    fn only_a_known_tag_of_kinds_is_pinned_and_the_users_digest_wins() {
        assert!(pinned_digest("docker.io/kindest/node:v1.34.3").unwrap().starts_with("sha256:08497ee1"));
        for image in ["kindest/node:v1.34.3@sha256:00", "kindest/node:v1.99.0", "example/node:v1.34.3"] {
            assert_eq!(pinned_digest(image), None, "{image}");
        }
    }

    #[test]
    fn a_registrys_port_is_not_a_tag() {
        assert_eq!(split("localhost:5000/node"), ("localhost:5000/node", None));
        assert_eq!(split("localhost:5000/node:a"), ("localhost:5000/node", Some("a")));
    }

    #[test]
    fn our_names_are_known_however_docker_hub_is_spelt() {
        let own = ["capdock/daemon", "docker.io/capdock/node:v1", "index.docker.io/capdock/haproxy@sha256:00"];
        let others = ["ghcr.io/capdock/daemon:v1", "localhost:5000/capdock/node:v1", "capdock:v1", "capdocker/node"];
        assert_eq!((own.map(is_own), others.map(is_own)), ([true; 3], [false; 4]));
    }
}
