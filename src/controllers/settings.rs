//! What upstream's managers take as flags, under the same names.

use jiff::SignedDuration;
use regex::RegexSet;
use serde::{Deserialize, Serialize};

use crate::api::duration;

/// What is `None` has not been chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) additional_sync_machine_labels: Option<Patterns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) additional_sync_machine_annotations: Option<Patterns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) machineset_preflight_checks: Option<PreflightChecks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bootstrap_token_ttl: Option<TokenLifetime>,
}

impl Settings {
    /// Lays these choices over earlier ones.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            additional_sync_machine_labels: (self.additional_sync_machine_labels)
                .or(earlier.additional_sync_machine_labels),
            additional_sync_machine_annotations: (self.additional_sync_machine_annotations)
                .or(earlier.additional_sync_machine_annotations),
            machineset_preflight_checks: self.machineset_preflight_checks.or(earlier.machineset_preflight_checks),
            bootstrap_token_ttl: self.bootstrap_token_ttl.or(earlier.bootstrap_token_ttl),
        }
    }

    /// Each flag's name, with its value if it has one.
    pub(crate) fn flags(self) -> [(&'static str, Option<String>); 4] {
        [
            ("additional-sync-machine-labels", self.additional_sync_machine_labels.map(String::from)),
            ("additional-sync-machine-annotations", self.additional_sync_machine_annotations.map(String::from)),
            ("machineset-preflight-checks", self.machineset_preflight_checks.map(String::from)),
            ("bootstrap-token-ttl", self.bootstrap_token_ttl.map(String::from)),
        ]
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A comma list of regular expressions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Patterns(RegexSet);

impl Patterns {
    pub(crate) fn matches(&self, key: &str) -> bool {
        self.0.is_match(key)
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.0.patterns() == other.0.patterns()
    }
}

impl Eq for Patterns {}

impl TryFrom<String> for Patterns {
    type Error = regex::Error;

    fn try_from(list: String) -> Result<Self, regex::Error> {
        RegexSet::new(items(&list)).map(Self)
    }
}

impl From<Patterns> for String {
    fn from(patterns: Patterns) -> Self {
        patterns.0.patterns().join(",")
    }
}

/// A comma list of the names of MachineSets' preflight checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct PreflightChecks(String);

impl PreflightChecks {
    const ALL: &str = "All";
    const NAMES: [&str; 5] =
        [Self::ALL, "ControlPlaneIsStable", "ControlPlaneVersionSkew", "KubeadmVersionSkew", "KubernetesVersionSkew"];

    /// Whether a list of this form names the check. An annotation's list may have other names too.
    pub(crate) fn is_listed(list: &str, check: &str) -> bool {
        items(list).any(|name| name == check || name == Self::ALL)
    }

    pub(crate) fn includes(&self, check: &str) -> bool {
        Self::is_listed(&self.0, check)
    }
}

impl Default for PreflightChecks {
    fn default() -> Self {
        Self(Self::ALL.to_owned())
    }
}

impl TryFrom<String> for PreflightChecks {
    type Error = String;

    fn try_from(list: String) -> Result<Self, String> {
        if let Some(unknown) = items(&list).find(|name| !Self::NAMES.contains(name)) {
            return Err(format!("{unknown} is not one of {}", Self::NAMES.join(", ")));
        }
        Ok(Self(list))
    }
}

impl From<PreflightChecks> for String {
    fn from(checks: PreflightChecks) -> Self {
        checks.0
    }
}

/// For how long a join token is valid, from each renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct TokenLifetime(pub(crate) SignedDuration);

impl TokenLifetime {
    /// Tokens are looked at every few seconds, and a node takes most of a minute to join.
    const SHORTEST: SignedDuration = SignedDuration::from_mins(1);
    const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 365);
}

impl Default for TokenLifetime {
    fn default() -> Self {
        Self(SignedDuration::from_mins(15))
    }
}

impl TryFrom<String> for TokenLifetime {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let lifetime = duration::parse(&text).ok().and_then(|it| SignedDuration::try_from(it).ok());
        let lifetime = lifetime.filter(|lifetime| (Self::SHORTEST..=Self::LONGEST).contains(lifetime));
        lifetime.map(Self).ok_or("expected a duration from 1m to 8760h, such as 15m")
    }
}

impl From<TokenLifetime> for String {
    fn from(lifetime: TokenLifetime) -> Self {
        duration::format(lifetime.0.as_secs().unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn settings_are_stored_as_their_flags_spell_them() {
        let stored = json!({
            "additionalSyncMachineLabels": "^a/,b$",
            "machinesetPreflightChecks": "KubeadmVersionSkew",
            "bootstrapTokenTtl": "1h0m0s",
        });
        assert_eq!(json!(from_value::<Settings>(stored.clone()).unwrap()), stored);
    }

    #[test]
    fn a_value_that_could_not_work_is_refused_with_the_reason() {
        let cases = [
            ("additionalSyncMachineAnnotations", "a(", "unclosed group"),
            ("machinesetPreflightChecks", "All,Stable", "Stable is not one of All,"),
            ("bootstrapTokenTtl", "5s", "from 1m"),
            ("bootstrapTokenTtl", "soon", "from 1m"),
        ];
        for (name, value, reason) in cases {
            let error = from_value::<Settings>(json!({name: value})).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn an_empty_list_selects_nothing() {
        assert!(!Patterns::try_from(String::new()).unwrap().matches("a"));
        assert!(!PreflightChecks::try_from(String::new()).unwrap().includes("KubeadmVersionSkew"));
    }
}
