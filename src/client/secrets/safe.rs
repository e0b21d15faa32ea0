//! What is known to hold no secret.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::render::regex;

type Words = LazyLock<HashSet<&'static str>>;

/// Of Kubernetes, Cluster API and Docker's inspection, in lower case.
static FIELDS: Words = LazyLock::new(|| {
    "accessmodes add after aliases apigroup apigroups apiserverendpoint architecture behavior cacerthashes cafile \
     certfile certsans cidrblocks class clusterid clusterip clusterips containerid contentformat controlplaneendpoint \
     crisocket customimage description destination device directory divisor driver drop effect enabledif encoding \
     encryptionalgorithm endpointid enum externalips failuredomain failuredomains failurereason filesystem finalizers \
     format from gateway groups hash hook host hostip ignorepreflighterrors image imageid imagerepository imagetag ip \
     ipv6gateway keyfile kind kubernetesversions label machine matchlabelkeys medium mountpropagation mounts \
     nameservers networkid op operator order os owner pattern peercertsans permissions phase podcidr podcidrs podip \
     polarity preloadimages primarygroup propagation protocol providerid provideridlist qosclass reason \
     recursivereadonly required resource resources rule sandboxid scheme searches selector servercertsans servers \
     serviceaccount servicedomain severity shell sizelimit skipphases source startupjitter status strategy subdomain \
     sudo targets topologykey uid unhealthyinrange usages variable verbs volumesinuse whenunsatisfiable"
        .split_whitespace()
        .collect()
});

/// How the names of further such fields end.
const FIELD_ENDINGS: [&str; 14] = [
    "address",
    "dir",
    "duration",
    "extension",
    "mode",
    "name",
    "names",
    "namespace",
    "path",
    "policy",
    "port",
    "timeout",
    "type",
    "version",
];
/// Maps whose values are labels, quantities or facts of a Node.
const MAPS: [&str; 11] = [
    "allocatable",
    "allocatedresources",
    "capacity",
    "labels",
    "limits",
    "matchlabels",
    "nodeinfo",
    "nodeselector",
    "overhead",
    "requests",
    "selector",
];
/// In these, `key` and `value` name a label, a taint or an entry.
const SELECTORS: [&str; 9] = [
    "configMapKeyRef",
    "fileKeyRef",
    "items",
    "matchExpressions",
    "matchFields",
    "secret",
    "secretKeyRef",
    "taints",
    "tolerations",
];
const FREE_FORM: [&str; 9] =
    ["attributes", "config", "data", "options", "parameters", "settings", "stringData", "values", "volumeAttributes"];

/// Flags of Kubernetes' components, and variables of the usual classes and pods, in lower case with no separators.
static SETTINGS: Words = LazyLock::new(|| {
    "audit authorizationmode cgroupdriver cgrouproot cloudprovider clustercidr clustername controllers \
     disableadmissionplugins enableadmissionplugins enforce evictionhard featuregates hostnameoverride initialcluster \
     initialclusterstate kubeletpreferredaddresstypes listenclienturls logformat loglevel namespace nodelabels \
     noproxy registerwithtaints requestheaderallowednames requestheaderextraheadersprefix requestheadergroupheaders \
     requestheaderusernameheaders runtimecgroups runtimeconfig serviceaccountissuer serviceclusteriprange \
     tlsciphersuites tlsminversion warn"
        .split_whitespace()
        .collect()
});
const SETTING_ENDINGS: [&str; 4] = ["image", "imagerepository", "imagetag", "version"];

const ANNOTATION_PREFIXES: [&str; 8] = [
    "capdock/",
    "deployment.kubernetes.io/",
    "kubeadm.alpha.kubernetes.io/",
    "kubeadm.kubernetes.io/",
    "kubernetes.io/config.",
    "node.alpha.kubernetes.io/",
    "volumes.kubernetes.io/",
    "controller-gen.kubebuilder.io/",
];

/// The text under this field is shown, less what is found in it.
pub(super) fn is_field(parent: &str, field: &str) -> bool {
    if matches!(field, "key" | "value" | "values") && SELECTORS.contains(&parent) {
        return true;
    }
    let lower = field.to_ascii_lowercase();
    FIELDS.contains(lower.as_str())
        || is_prose(field)
        || FIELD_ENDINGS.iter().any(|ending| lower.ends_with(ending))
        || (MAPS.iter().any(|map| map.eq_ignore_ascii_case(parent)) && !names_a_secret(field))
}

/// Programs write it, and may quote anything.
pub(super) fn is_prose(field: &str) -> bool {
    matches!(field, "message" | "failureMessage" | "Error")
}

pub(super) fn is_free_form(field: &str) -> bool {
    FREE_FORM.contains(&field)
}

pub(super) fn is_annotation(key: &str, value: &Value) -> bool {
    // An annotation of Cluster API that holds JSON may repeat a spec.
    let is_cluster_apis = key.contains(".x-k8s.io/") && value.as_str().is_some_and(|text| !text.contains('{'));
    (is_cluster_apis || ANNOTATION_PREFIXES.iter().any(|prefix| key.starts_with(prefix))) && !names_a_secret(key)
}

/// The value of a variable or a flag. Where its name says that it is a secret, it can only be a switch or a path.
pub(super) fn is_setting(name: &str, value: &str, is_secret: bool) -> bool {
    let name = plain(name.rsplit('/').next().unwrap_or(name));
    let is_known = SETTINGS.contains(name.as_str()) || SETTING_ENDINGS.iter().any(|ending| name.ends_with(ending));
    matches!(value, "" | "true" | "false") || is_path(value) || (!is_secret && (is_known || is_harmless(value)))
}

/// A small number, a duration, a quantity, a version, a time, an address with nothing after it, or a system's path.
fn is_harmless(value: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?x-u)^(?: -?\d{1,5} (?:%|[KMGT]i)? | (?:\d{1,5}(?:ms|[hms])){1,3}
            | v?\d{1,3}(?:\.\d{1,3}){1,3} (?:[/:]\d{1,5})? | \d{4}-\d\d-\d\dT[\d:.+Z-]+
            | https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d+)?/? )$",
        )
    });
    HARMLESS.is_match(value) || is_path(value)
}

/// Base64 can begin with a slash too, so not any will do.
pub(super) fn is_path(value: &str) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?-u)^(?:unix://)?/(?:s?bin|dev|etc|home|kind|lib|mnt|opt|proc|root|run|srv|sys|tmp|usr|var)(?:/[\w.*-]*)*$",
        )
    });
    PATH.is_match(value)
}

/// Too ordinary to be removed from every log because something withheld had it as a part.
pub(super) fn is_word(text: &str) -> bool {
    (text.len() < 12 && text.bytes().all(|byte| byte.is_ascii_lowercase()))
        || text.starts_with("--")
        || is_harmless(text)
}

/// An entry of a ConfigMap, unless its key names a secret, or it is a manifest with a Secret or an environment.
pub(super) fn is_configuration(key: &str, value: &str) -> bool {
    static MANIFEST: LazyLock<Regex> = LazyLock::new(|| regex(r#"\bkind"?: *["']?Secret\b|\benv"?:"#));
    !names_a_secret(key) && !MANIFEST.is_match(value)
}

/// This decides how hard a withheld value is looked for elsewhere, and overrules a harmless look.
pub(super) fn names_a_secret(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "credential",
        "credentials",
        "key",
        "keydata",
        "pass",
        "passphrase",
        "passwd",
        "password",
        "pin",
        "pw",
        "pwd",
        "secret",
        "token",
    ];
    let name = plain(name);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    name != "key" && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '_'], "")
}
