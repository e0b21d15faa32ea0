//! Label selectors.

pub(crate) use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::common::StringMap;

/// An empty selector matches everything, and a malformed one nothing.
pub(crate) fn matches(selector: &LabelSelector, labels: &StringMap) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

pub(crate) fn is_empty(selector: &LabelSelector) -> bool {
    selector.match_labels.as_ref().is_none_or(StringMap::is_empty)
        && selector.match_expressions.as_ref().is_none_or(Vec::is_empty)
}

/// The selector as `kubectl --selector` takes it. `None` if it is empty or malformed.
pub(crate) fn to_query(selector: &LabelSelector) -> Option<String> {
    Selector::try_from(selector.clone()).ok().filter(|selector| !selector.selects_all()).map(|it| it.to_string())
}
