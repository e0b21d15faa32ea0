//! Filling in templates, as clusterctl does.

mod cluster;
mod configuration;
mod origin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(crate) use self::cluster::Request;
pub(crate) use self::configuration::Configuration;
pub(crate) use self::origin::Origin;
use crate::client::input::{self, Source};
use crate::client::{Result, template};
use crate::render::yaml;

/// Each variable, with the value that it takes unless it is set. One without is required.
pub(crate) type Variables = BTreeMap<String, Option<String>>;

pub(crate) async fn yaml(from: PathBuf, configuration: &Configuration) -> Result<String> {
    let documents = template::fill(input::read(vec![from]).await?, |variable| configuration.value(variable))?;
    Ok(yaml::write_all(&documents))
}

pub(crate) async fn variables(from: PathBuf) -> Result<Variables> {
    variables_of(&input::read(vec![from]).await?)
}

fn variables_of(sources: &[Source]) -> Result<Variables> {
    let mut variables = Variables::new();
    for source in sources {
        for (name, default) in source.variables()? {
            variables.entry(name.to_owned()).or_insert(default.map(str::to_owned));
        }
    }
    Ok(variables)
}
