//! Files as people save them, read into objects that remember where they were written.

mod download;
mod origin;

mod schema;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use url::Url;

pub(crate) use self::origin::Origin;
pub(crate) use self::schema::{check, mistakes, near_miss, schema_of};
use crate::render::{text, variables, yaml};

const MAX_MEBIBYTES: usize = 16;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {name}: {problem}")]
    Unreadable { name: String, problem: String },
    #[error("{name}: {cause}")]
    Yaml { name: String, cause: yaml::Error },
    #[error("{name}: {cause}")]
    Variables { name: String, cause: variables::Error },
    /// A line for each, which begins with its place.
    #[error("{}", .0.join("\n"))]
    Mistakes(Vec<String>),
}

/// The text of one file.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    name: String,
    text: String,
}

/// One object of a source.
#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) value: Value,
    pub(crate) origin: Origin,
}

/// Reads files, the YAML and JSON files directly in folders, URLs, and standard input for `-`.
pub(crate) async fn read(paths: Vec<PathBuf>) -> Result<Vec<Source>, Error> {
    let mut sources = Vec::new();
    for path in &paths {
        for file in files_at(path)? {
            sources.push(Source::decode(&file, bytes_of(&file).await)?);
        }
    }
    Ok(sources)
}

/// One file or URL. `None` if there is no such thing.
pub(crate) async fn read_if_present(path: &Path) -> Result<Option<Source>, Error> {
    match bytes_of(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Source::decode(path, bytes).map(Some),
    }
}

/// The file or URL of this name that lies beside another. Standard input and folders have no neighbours.
pub(crate) fn beside(path: &Path, name: &str) -> Option<PathBuf> {
    match url_in(path) {
        Some(url) => Some(url.join(name).ok()?.as_str().into()),
        None => (path != "-" && path.is_file()).then(|| path.with_file_name(name)),
    }
}

fn url_in(path: &Path) -> Option<Url> {
    Url::parse(path.to_str()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// At most one byte more than the limit.
async fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let limit = (MAX_MEBIBYTES << 20) + 1;
    if let Some(url) = url_in(path) {
        return download::get(url, limit).await;
    }
    let path = path.to_owned();
    let reading = tokio::task::spawn_blocking(move || {
        let file: Box<dyn Read> = if *path == *"-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        file.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
    });
    reading.await?
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| unreadable(path, error))?;
    files.retain(|file| {
        // Editors and macOS leave hidden twins of files behind.
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let known = file.extension().is_some_and(|ending| EXTENSIONS.iter().any(|it| ending.eq_ignore_ascii_case(it)));
        known && !hidden && !file.is_dir()
    });
    files.sort();
    if files.is_empty() { Err(unreadable(path, "it holds no .yaml, .yml or .json file")) } else { Ok(files) }
}

fn name_of(path: &Path) -> String {
    match url_in(path) {
        // Its user and its query may be secrets.
        Some(url) => url.origin().ascii_serialization() + url.path(),
        None if path == "-" => "standard input".to_owned(),
        None => path.display().to_string(),
    }
}

fn unreadable(path: &Path, problem: impl ToString) -> Error {
    Error::Unreadable { name: name_of(path), problem: problem.to_string() }
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Self {
        // `cat` leaves each file's byte-order mark at the start of a line.
        Self { name: name.to_owned(), text: text.replace("\r\n", "\n").replace("\n\u{feff}", "\n") }
    }

    fn decode(path: &Path, bytes: io::Result<Vec<u8>>) -> Result<Self, Error> {
        let bytes = bytes.map_err(|error| unreadable(path, error))?;
        if bytes.len() > MAX_MEBIBYTES << 20 {
            return Err(unreadable(path, format!("it is larger than {MAX_MEBIBYTES} MiB")));
        }
        Ok(Self::new(&name_of(path), &text::decode(&bytes).map_err(|problem| unreadable(path, problem))?))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn variables(&self) -> Result<variables::Defaults<'_>, Error> {
        variables::list(&self.text).map_err(|cause| Error::Variables { name: self.name.clone(), cause })
    }

    /// The source with each `${VAR}` replaced.
    pub(crate) fn filled(self, lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        match variables::substitute(&self.text, lookup) {
            Ok(text) => Ok(Self { text, ..self }),
            Err(cause) => Err(Error::Variables { name: self.name, cause }),
        }
    }

    /// Its documents, with each `List` replaced by its items.
    fn documents(mut self) -> Result<Vec<Document>, Error> {
        let values = yaml::read(&self.text).map_err(|cause| Error::Yaml { name: self.name.clone(), cause })?;
        // The lines of fields are looked up in YAML.
        if let Some(stream) = json_stream_as_yaml(&self.text) {
            self.text = stream;
        }
        let source = Arc::new(self);
        let documents =
            values.into_iter().zip(0..).map(|(value, at)| Document { value, origin: Origin::new(&source, at) });
        Ok(documents.flat_map(Document::unpacked).collect())
    }
}

pub(crate) fn documents(sources: impl IntoIterator<Item = Source>) -> Result<Vec<Document>, Error> {
    let each = sources.into_iter().map(Source::documents).collect::<Result<Vec<_>, _>>()?;
    Ok(each.into_iter().flatten().collect())
}

impl Document {
    fn unpacked(mut self) -> Vec<Self> {
        let is_list = self.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let items = match self.value.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => std::mem::take(items).into_iter().zip(0..),
            Some(Value::Null) => return Vec::new(),
            _ => return vec![self],
        };
        items.flat_map(|(value, at)| Self { value, origin: self.origin.item(at) }.unpacked()).collect()
    }
}

/// JSON objects that follow one another, as `jq` prints them, as YAML documents on the same lines.
fn json_stream_as_yaml(text: &str) -> Option<String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut stream, mut start) = (String::new(), 0);
    text.trim_start().strip_prefix('{')?;
    while let Some(value) = values.next() {
        value.ok()?;
        let piece = text.get(start..values.byte_offset())?;
        let breaks = piece.strip_suffix(piece.trim_start())?.matches('\n').count();
        stream.extend([&"\n".repeat(breaks.max(usize::from(start > 0))), "--- ", piece.trim_start()]);
        start = values.byte_offset();
    }
    Some(stream)
}
