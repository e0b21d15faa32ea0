//! A kubeconfig as plain JSON, so that fields unknown to capdock survive an edit.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::access::Access;
use super::mark::Mark;
use crate::render::yaml;

/// The name of the extension that marks an entry as capdock's.
const EXTENSION: &str = "capdock";
const CURRENT_CONTEXT: &str = "current-context";

/// The three lists of a kubeconfig.
#[derive(Clone, Copy)]
enum Section {
    Clusters,
    Contexts,
    Users,
}

impl Section {
    const ALL: [Self; 3] = [Self::Clusters, Self::Contexts, Self::Users];

    fn list(self) -> &'static str {
        match self {
            Self::Clusters => "clusters",
            Self::Contexts => "contexts",
            Self::Users => "users",
        }
    }

    fn body(self) -> &'static str {
        match self {
            Self::Clusters => "cluster",
            Self::Contexts => "context",
            Self::Users => "user",
        }
    }

    fn mark_on(self, entry: &Value) -> Option<Mark> {
        let extensions = entry[self.body()]["extensions"].as_array()?;
        let ours = extensions.iter().find(|extension| extension["name"] == EXTENSION)?;
        Mark::deserialize(&ours["extension"]).ok()
    }
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Kubeconfig(Map<String, Value>);

impl Kubeconfig {
    /// The error says what is wrong with the text.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut documents = yaml::read(text).map_err(|error| error.to_string())?.into_iter();
        match (documents.next(), documents.next()) {
            (None, _) => Ok(Self::default()),
            (Some(document), None) => Self::from_value(document),
            (Some(_), Some(_)) => Err("it holds more than one YAML document".into()),
        }
    }

    pub(super) fn from_value(document: Value) -> Result<Self, String> {
        let Value::Object(fields) = document else { return Err("it is not a YAML mapping".into()) };
        if let Some(kind) = fields.get("kind").and_then(Value::as_str).filter(|kind| !matches!(*kind, "Config" | "")) {
            return Err(format!("its kind is {kind}, not Config"));
        }
        for list in Section::ALL.map(Section::list) {
            if fields.get(list).is_some_and(|entries| !entries.is_array() && !entries.is_null()) {
                return Err(format!("`{list}` is not a list"));
            }
        }
        Ok(Self(fields))
    }

    pub(super) fn to_yaml(&self) -> String {
        yaml::write(&Value::Object(self.0.clone()))
    }

    /// What the current context gives access to, or else the first.
    pub(super) fn access(&self) -> Option<Access> {
        let current = self.0.get(CURRENT_CONTEXT).and_then(|name| self.body(Section::Contexts, name.as_str()?));
        let context = current.or_else(|| self.entries(Section::Contexts).next()?["context"].as_object())?;
        let named = |section: Section| self.body(section, context.get(section.body())?.as_str()?).cloned();
        Some(Access { cluster: named(Section::Clusters)?, user: named(Section::Users)? })
    }

    /// The cluster and the user that are both called `name`.
    pub(super) fn access_named(&self, name: &str) -> Option<Access> {
        let named = |section| self.body(section, name).cloned();
        Some(Access { cluster: named(Section::Clusters)?, user: named(Section::Users)? })
    }

    /// Whether a cluster, user or context of this name exists, and has no mark that `is_ours`.
    pub(super) fn has_foreign(&self, name: &str, is_ours: impl Fn(&Mark) -> bool) -> bool {
        Section::ALL.into_iter().any(|section| {
            let mut namesakes = self.entries(section).filter(|entry| entry["name"] == name);
            namesakes.any(|entry| !section.mark_on(entry).is_some_and(|mark| is_ours(&mark)))
        })
    }

    /// The names of the clusters whose mark and content are `wanted`.
    pub(super) fn clusters_where(&self, wanted: impl Fn(&Mark, &Map<String, Value>) -> bool) -> Vec<String> {
        let name_if_wanted = |entry: &Value| {
            let is_wanted = wanted(&Section::Clusters.mark_on(entry)?, entry["cluster"].as_object()?);
            entry["name"].as_str().filter(|_| is_wanted).map(str::to_owned)
        };
        self.entries(Section::Clusters).filter_map(name_if_wanted).collect()
    }

    /// Adds or replaces the cluster, user and context called `name`.
    pub(super) fn insert(&mut self, name: &str, access: &Access, mark: Option<&Mark>) {
        // The user may have given the context a namespace.
        let mut context = self.body(Section::Contexts, name).cloned().unwrap_or_default();
        context.extend([("cluster".into(), name.into()), ("user".into(), name.into())]);

        let bodies = [access.cluster.clone(), context, access.user.clone()];
        for (section, mut body) in Section::ALL.into_iter().zip(bodies) {
            if let Some(mark) = mark {
                let extension = json!({"name": EXTENSION, "extension": mark});
                put(body.entry("extensions").or_insert(Value::Null), extension);
            }
            put(self.0.entry(section.list()).or_insert(Value::Null), json!({"name": name, section.body(): body}));
        }
        self.0.entry("apiVersion").or_insert("v1".into());
        self.0.entry("kind").or_insert("Config".into());
    }

    /// Replaces each mark for which `change` has another. It also gets the name under which the entry was written.
    pub(super) fn remark(&mut self, change: impl Fn(Mark, &str) -> Option<Mark>) {
        for section in Section::ALL {
            for entry in self.0.get_mut(section.list()).and_then(Value::as_array_mut).into_iter().flatten() {
                // A context may have been renamed, but its cluster has not.
                let name = entry["context"]["cluster"].as_str().or(entry["name"].as_str()).unwrap_or_default();
                if let Some(mark) = section.mark_on(entry).and_then(|mark| change(mark, name)) {
                    put(&mut entry[section.body()]["extensions"], json!({"name": EXTENSION, "extension": mark}));
                }
            }
        }
    }

    /// Empty if there is none.
    pub(super) fn current(&self) -> &str {
        self.0.get(CURRENT_CONTEXT).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn has_context(&self, name: &str) -> bool {
        self.body(Section::Contexts, name).is_some()
    }

    pub(super) fn server_of(&self, context: &str) -> Option<&str> {
        let cluster = self.body(Section::Contexts, context)?.get("cluster")?.as_str()?;
        self.body(Section::Clusters, cluster)?.get("server")?.as_str()
    }

    pub(super) fn contexts_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.get_mut(Section::Contexts.list()).and_then(Value::as_array_mut).into_iter().flatten()
    }

    pub(super) fn switch_to(&mut self, context: &str) {
        self.0.insert(CURRENT_CONTEXT.into(), context.into());
    }

    /// Removes the entries whose mark is `doomed`, and returns the names of the contexts among them.
    pub(super) fn remove(&mut self, doomed: impl Fn(&Mark) -> bool) -> Vec<String> {
        let is_doomed = |entry: &Value, section: Section| section.mark_on(entry).is_some_and(|mark| doomed(&mark));
        let contexts = self.entries(Section::Contexts).filter(|entry| is_doomed(entry, Section::Contexts));
        let contexts: Vec<_> = contexts.filter_map(|entry| Some(entry["name"].as_str()?.to_owned())).collect();
        contexts.iter().for_each(|name| self.leave(name));
        for section in Section::ALL {
            if let Some(Value::Array(entries)) = self.0.get_mut(section.list()) {
                entries.retain(|entry| !is_doomed(entry, section));
            }
        }
        contexts
    }

    fn entries(&self, section: Section) -> impl Iterator<Item = &Value> {
        self.0.get(section.list()).and_then(Value::as_array).into_iter().flatten()
    }

    fn body(&self, section: Section, name: &str) -> Option<&Map<String, Value>> {
        self.entries(section).find(|entry| entry["name"] == name)?[section.body()].as_object()
    }
}

/// Puts an entry in the place of its namesake, or else at the end of the list.
pub(super) fn put(list: &mut Value, entry: Value) {
    match list {
        Value::Array(entries) => match entries.iter_mut().find(|old| old["name"] == entry["name"]) {
            Some(old) => *old = entry,
            None => entries.push(entry),
        },
        _ => *list = json!([entry]),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::client::ClusterName;

    pub(in crate::client::kubeconfig) fn access(server: &str) -> Access {
        let text = format!(
            "clusters: [{{name: c, cluster: {{server: '{server}', certificate-authority-data: 'of {server}'}}}}]\n\
             users: [{{name: u, user: {{token: t}}}}]\n\
             contexts: [{{name: u@c, context: {{cluster: c, user: u}}}}]\n"
        );
        Kubeconfig::parse(&text).unwrap().access().unwrap()
    }

    fn mark(home: &str) -> Mark {
        Mark::new(home.as_ref(), &ClusterName { namespace: "default".into(), name: "demo".into() })
    }

    #[test]
    fn a_published_port_is_dialled_under_the_name_in_the_certificate() {
        for (server, name) in [("https://172.30.0.2:6443", "172.30.0.2"), ("https://[fd00::2]:6443", "fd00::2")] {
            let access = access(server).via("127.0.0.1:40000");
            assert_eq!(access.server(), "https://127.0.0.1:40000");
            assert_eq!(access.cluster["tls-server-name"], name);
        }
    }

    #[test]
    fn inserting_again_replaces_the_credentials_and_keeps_the_namespace() {
        let mut config = Kubeconfig::default();
        config.insert("demo", &access("https://old"), Some(&mark("/a")));
        config.0["contexts"][0]["context"]["namespace"] = "apps".into();
        config.insert("demo", &access("https://new"), Some(&mark("/a")));

        assert_eq!(config.access().unwrap().server(), "https://new");
        assert_eq!(config.0["contexts"][0]["context"]["namespace"], "apps");
        assert_eq!(config.0["contexts"][0]["context"]["extensions"].as_array().unwrap().len(), 1);
        assert!(Section::ALL.into_iter().all(|section| config.entries(section).count() == 1));
    }

    #[test]
    fn removal_follows_a_renamed_context_and_spares_the_entries_of_others() {
        let mut config = Kubeconfig::default();
        config.insert("ours", &access("https://a"), Some(&mark("/a")));
        config.insert("other-home", &access("https://b"), Some(&mark("/b")));
        config.insert("unmarked", &access("https://c"), None);
        config.0["contexts"][0]["name"] = "renamed".into();

        assert_eq!(config.remove(|found| *found == mark("/a")), ["renamed"]);
        for section in Section::ALL {
            let names: Vec<_> = config.entries(section).map(|entry| &entry["name"]).collect();
            assert_eq!(names, ["other-home", "unmarked"]);
        }
    }

    #[test]
    fn what_is_no_kubeconfig_is_refused_with_the_reason() {
        let cases = [
            ("- a\n", "not a YAML mapping"),
            ("a: 1\n---\nb: 2\n", "more than one"),
            ("kind: Secret\n", "its kind is Secret"),
            ("users: {a: b}\n", "`users` is not a list"),
        ];
        for (text, reason) in cases {
            let error = Kubeconfig::parse(text).err().unwrap();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
