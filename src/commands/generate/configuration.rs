//! clusterctl's configuration file: values for variables, and the repositories of providers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::Result;
use crate::client::input::{self, Source};
use crate::client::template::Error;
use crate::render::yaml;

/// In the order in which clusterctl tries them.
const FILE_NAMES: [&str; 3] = ["clusterctl.json", "clusterctl.yaml", "clusterctl.yml"];

#[derive(Debug, Default)]
pub(crate) struct Configuration {
    /// The key is a variable's name in lower case.
    values: BTreeMap<String, String>,
    providers: Vec<Value>,
}

impl Configuration {
    /// A file or URL, or else the first in clusterctl's folders, if there is any.
    pub(crate) async fn load(named: Option<&Path>) -> Result<Self> {
        let usual = || usual_files(|name| env::var(name).ok()).find(|file| file.is_file());
        let Some(path) = named.map(Path::to_owned).or_else(usual) else { return Ok(Self::default()) };
        let source = input::read_if_present(&path).await?;
        Self::parse(&source.ok_or(Error::NoConfiguration(path))?)
    }

    pub(super) fn parse(source: &Source) -> Result<Self> {
        let malformed = |problem: String| Error::Configuration { name: source.name().to_owned(), problem };
        let mut fields = match yaml::read_one(source.text()).map_err(|error| malformed(error.to_string()))? {
            Value::Null => return Ok(Self::default()),
            Value::Object(fields) => fields,
            _ => return Err(malformed("expected lines such as `NAME: value`".to_owned()).into()),
        };
        let spellings = serde_saphyr::with_deserializer_from_str_with_options(source.text(), yaml::options(), |it| {
            it.deserialize_map(Spellings(&fields))
        });
        fields.extend(spellings.unwrap_or_default());

        let providers = fields.get("providers").and_then(Value::as_array).cloned().unwrap_or_default();
        let values = fields.into_iter().filter_map(|(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name.to_lowercase(), text)),
            other => Some((name.to_lowercase(), other.to_string())),
        });
        Ok(Self { values: values.collect(), providers })
    }

    /// The environment comes first.
    pub(super) fn value(&self, variable: &str) -> Option<String> {
        let set = env::var(variable).or_else(|_| env::var(variable.to_uppercase()));
        set.ok().or_else(|| self.values.get(&variable.to_lowercase()).cloned())
    }

    /// Where the components of an infrastructure provider are.
    pub(super) fn url_of(&self, provider: &str) -> Option<&str> {
        let entry = self.providers.iter().rfind(|it| it["name"] == provider && it["type"] == "InfrastructureProvider");
        entry?["url"].as_str()
    }
}

fn usual_files(variable: impl Fn(&str) -> Option<String>) -> impl Iterator<Item = PathBuf> {
    let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let xdg = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(usual)));
    let folders = [xdg.map(|xdg| xdg.join("cluster-api")), folder("HOME").map(|home| home.join(".cluster-api"))];
    folders.into_iter().flatten().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)))
}

/// Reads the numbers and truth values of a mapping again, as they were written: `1.30` is not `1.3`.
struct Spellings<'a>(&'a Map<String, Value>);

impl<'de> Visitor<'de> for Spellings<'_> {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut spellings = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            if matches!(self.0.get(&name), Some(Value::Number(_) | Value::Bool(_))) {
                spellings.insert(name, fields.next_value::<String>()?.into());
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(spellings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Configuration> {
        Configuration::parse(&Source::new("clusterctl.yaml", text))
    }

    #[test]
    fn values_keep_their_spelling_and_names_have_no_case() {
        let text = "---\nimages: {all: {tag: v1}}\nT_RELEASE: 1.2\nT_RELEASE: 1.30\nt_mode: 0644 # octal\nT_ON: yes\nT_LIST: [a]\nT_NONE:\n...\n";
        let configuration = parse(text).unwrap();
        let values = ["T_RELEASE", "T_MODE", "t_on", "T_LIST"].map(|name| configuration.value(name).unwrap());
        assert_eq!(values, ["1.30", "0644", "yes", r#"["a"]"#]);
        assert_eq!(configuration.value("T_NONE"), None);
    }

    #[test]
    fn a_file_of_shell_assignments_is_refused_and_an_empty_one_is_not() {
        assert!(parse("export A=1\n").unwrap_err().to_string().contains("`NAME: value`"));
        assert!(parse("# nothing\n").unwrap().values.is_empty());
    }

    #[test]
    fn the_xdg_folder_comes_before_the_older_one() {
        let variable = |name: &str| Some(if name == "HOME" { "/home" } else { "/xdg" }.to_owned());
        let files: Vec<_> = usual_files(variable).filter(|file| file.ends_with("clusterctl.yaml")).collect();
        assert_eq!(files, ["/xdg/cluster-api/clusterctl.yaml", "/home/.cluster-api/clusterctl.yaml"].map(Path::new));
    }
}
