//! The images that `image load` has put into a cluster, which every later node is to have too.

use serde::{Deserialize, Serialize};

use super::record::Record;

/// A Cluster's annotations share 256 KiB, and some tools make a new tag for every build.
const REMEMBERED: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoadedImages {
    /// The latest comes last.
    pub(crate) images: Vec<LoadedImage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoadedImage {
    /// In full, as containerd has it.
    pub(crate) name: String,
    /// The digest of its configuration, which covers its layers however they are compressed.
    pub(crate) id: String,
}

impl LoadedImages {
    /// A name that is there already gets its new content.
    pub(crate) fn add(&mut self, loaded: &[LoadedImage]) {
        for image in loaded {
            if !self.images.contains(image) {
                self.images.retain(|earlier| earlier.name != image.name);
                self.images.push(image.clone());
            }
        }
        self.images.drain(..self.images.len().saturating_sub(REMEMBERED));
    }
}

impl Record for LoadedImages {
    const ANNOTATION: &'static str = "capdock/loaded-images";
    const VERSION: u64 = 1;

    fn check(&self) -> Result<(), String> {
        match self.images.iter().flat_map(|image| [&image.name, &image.id]).find(|text| !is_reference(text)) {
            Some(text) => Err(format!("{text:?} is no image's name or ID")),
            None => Ok(()),
        }
    }
}

/// Whether the text is safe as an image's name in a URL, a filter or a command line.
pub(crate) fn is_reference(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.contains("..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::record::read;

    fn image(name: &str, id: &str) -> LoadedImage {
        LoadedImage { name: name.into(), id: id.into() }
    }

    #[test]
    fn a_name_has_one_content_and_the_oldest_names_are_forgotten() {
        let mut record = LoadedImages::default();
        record.add(&[image("a", "1"), image("b", "2")]);
        record.add(&[image("a", "3"), image("b", "2")]);
        assert_eq!(record.images, [image("b", "2"), image("a", "3")]);

        record.add(&(1..REMEMBERED).map(|number| image(&number.to_string(), "4")).collect::<Vec<_>>());
        assert_eq!((record.images.len(), &record.images[0]), (REMEMBERED, &image("a", "3")));
    }

    #[test]
    fn a_record_is_read_back_unless_it_is_newer_or_malformed() {
        let record = LoadedImages { images: vec![image("docker.io/library/a:1", "sha256:00")] };
        assert_eq!(read(&record.to_annotation()), Ok(record));

        let cases = [
            (r#"{"version": 2, "images": 7}"#, "upgrade capdock"),
            (r#"{"images": []}"#, r#"needs "version": 1"#),
            (r#"{"version": 1, "images": [{"name": "--help", "id": "a"}]}"#, "no image's name"),
            ("[]", "expected a map"),
        ];
        for (text, reason) in cases {
            let error = read::<LoadedImages>(text).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
