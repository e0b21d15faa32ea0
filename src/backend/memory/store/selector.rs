//! Label and field selectors.

use serde_json::Value;

use super::{Json, StatusError};

/// Requirements that must all hold. The default selects everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector {
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` accepts any value that is present.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    /// Reads the `labelSelector` and `fieldSelector` of a query.
    pub(crate) fn parse(labels: &str, fields: &str) -> Result<Self, StatusError> {
        Ok(Self { labels: requirements(labels)?, fields: requirements(fields)? })
    }

    /// Reads a `LabelSelector` object.
    pub(crate) fn of(selector: &Value) -> Self {
        let equalities = selector["matchLabels"].as_object().into_iter().flatten().map(|(key, value)| Requirement {
            key: key.clone(),
            values: Some(vec![value.text().to_owned()]),
            negated: false,
        });
        let expressions = selector["matchExpressions"].items().iter().map(|expression| {
            let operator = expression["operator"].text();
            let values = expression["values"].items().iter().map(|value| value.text().to_owned()).collect();
            Requirement {
                key: expression["key"].text().to_owned(),
                values: matches!(operator, "In" | "NotIn").then_some(values),
                negated: matches!(operator, "NotIn" | "DoesNotExist"),
            }
        });
        Self { labels: equalities.chain(expressions).collect(), fields: Vec::new() }
    }

    pub(crate) fn matches(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        self.labels.iter().all(|label| label.accepts(labels[&label.key].as_str()))
            && self.fields.iter().all(|field| match field.key.split('.').fold(object, |value, name| &value[name]) {
                Value::Bool(flag) => field.accepts(Some(&flag.to_string())),
                value => field.accepts(Some(value.text())),
            })
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = term.split_once('(') {
            let (key, operator) = head.trim().split_once(' ')?;
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (key, Some(set.strip_suffix(')')?), negated)
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Some(value), false)
        } else {
            (term.trim_start_matches('!'), None, term.starts_with('!'))
        };
        let key = key.trim();
        let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let values = values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect());
        is_key.then(|| Self { key: key.to_owned(), values, negated })
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let listed = |value| self.values.as_ref().is_none_or(|values| values.iter().any(|one| one == value));
        value.is_some_and(listed) != self.negated
    }
}

fn requirements(selector: &str) -> Result<Vec<Requirement>, StatusError> {
    let mut in_set = false;
    let separates = move |c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    };
    let terms = selector.split(separates).map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| Requirement::parse(term).ok_or_else(|| StatusError::bad_request(format!("bad selector {term:?}"))))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod() -> Value {
        json!({"metadata": {"labels": {"app": "web", "role": ""}}, "spec": {"nodeName": "a", "hostNetwork": true}})
    }

    #[test]
    fn every_form_of_a_query_selects_as_kubernetes_does() {
        for (labels, fields, selected) in [
            ("", "", true),
            ("app=web,role", "", true),
            ("app==db", "", false),
            ("role=", "", true),
            ("tier!=db", "", true),
            ("!app", "", false),
            ("app in (db, web),!tier", "", true),
            ("app notin (db,web)", "", false),
            ("", "spec.nodeName=a,status.phase!=Failed", true),
            ("", "spec.nodeName=", false),
            ("", "spec.hostNetwork=true", true),
        ] {
            assert_eq!(Selector::parse(labels, fields).unwrap().matches(&pod()), selected, "{labels} {fields}");
        }
    }

    #[test]
    fn a_malformed_query_is_refused() {
        for labels in ["=web", "app in (web", "app within (web)", "a b"] {
            assert!(Selector::parse(labels, "").is_err(), "{labels}");
        }
    }

    #[test]
    fn a_selector_object_needs_its_labels_and_its_expressions() {
        let selects = |operator: &str| {
            let expression = json!({"key": "role", "operator": operator, "values": ["db"]});
            Selector::of(&json!({"matchLabels": {"app": "web"}, "matchExpressions": [expression]})).matches(&pod())
        };
        assert_eq!(["In", "NotIn", "Exists", "DoesNotExist"].map(selects), [false, true, true, false]);
    }
}
