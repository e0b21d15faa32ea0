//! Writing a bundle into a folder that may hold the user's files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self};
use std::io::{self};
use std::path::{Path, PathBuf};

use crate::api::condition::name_some;
use crate::home::Result;
use crate::home::error::OnFile;
use crate::host::{digest, file};

/// After its heading, a line with the digest and the path of each file that was written here.
const RECORD: &str = ".capdock-logs";
const HEADING: &str = "capdock logs wrote these files, format 1\n";

/// Replaces only what an earlier bundle wrote and nobody has changed. If anything else is in the way, it writes nothing.
pub(super) fn write(folder: &Path, files: &BTreeMap<PathBuf, String>) -> Result<()> {
    let record = fs::read_to_string(folder.join(RECORD)).unwrap_or_default();
    let mut lines: BTreeSet<_> = record.lines().skip(1).map(str::to_owned).collect();
    let is_ours = |path: &Path| match path == Path::new(RECORD) {
        true => record.starts_with(HEADING),
        false => fs::read_to_string(folder.join(path)).is_ok_and(|text| lines.contains(&line(path, &text))),
    };
    let mut in_the_way = BTreeSet::new();
    for path in files.keys().map(PathBuf::as_path).chain([Path::new(RECORD)]) {
        // A link would lead out of the folder.
        let found = |path: &Path| fs::symlink_metadata(folder.join(path)).ok();
        let parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
        in_the_way.extend(parents.filter(|parent| found(parent).is_some_and(|it| !it.is_dir())));
        in_the_way.extend(found(path).is_some_and(|it| !it.is_file() || !is_ours(path)).then_some(path));
    }
    if !in_the_way.is_empty() {
        let names = name_some("file", in_the_way.iter().map(|path| path.to_string_lossy()));
        let why =
            format!("that would replace the {names}, which capdock does not know as its own. Name another folder");
        return Err(io::Error::other(why)).on_file("save the logs in", folder);
    }

    // First, and with the earlier lines, so that a run that is cut short can be repeated.
    lines.extend(files.iter().map(|(path, text)| line(path, text)));
    replace(&folder.join(RECORD), &lines.iter().fold(HEADING.to_owned(), |text, line| text + line + "\n"))?;
    files.iter().try_for_each(|(path, text)| replace(&folder.join(path), text))
}

fn line(path: &Path, text: &str) -> String {
    format!("{} {}", digest(&text), path.display())
}

fn replace(path: &Path, text: &str) -> Result<()> {
    let folder = file::folder_of(path);
    file::create_folder(folder).on_file("create", folder)?;
    file::replace(path, text.as_bytes()).on_file("write", path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn save(folder: &Path, text: &str) -> Result<()> {
        write(folder, &["a/b.log", "summary.txt"].map(|path| (path.into(), text.to_owned())).into())
    }

    #[test]
    fn an_earlier_bundle_is_replaced_unless_it_was_edited_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let read = |path| fs::read_to_string(folder.path().join(path)).unwrap();
        fs::write(folder.path().join("notes"), "mine").unwrap();

        save(folder.path(), "first").unwrap();
        save(folder.path(), "second").unwrap();
        fs::write(folder.path().join("summary.txt"), "edited").unwrap();

        assert!(save(folder.path(), "third").is_err());
        assert_eq!(["notes", "a/b.log", "summary.txt"].map(read), ["mine", "second", "edited"]);
    }

    #[test]
    fn a_file_or_a_link_in_the_way_is_named_and_nothing_is_written() {
        let elsewhere = tempfile::tempdir().unwrap();
        for (name, is_link) in
            [("summary.txt", false), ("summary.txt", true), ("a", false), ("a", true), (RECORD, false)]
        {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(name);
            if is_link { symlink(&elsewhere, path) } else { fs::write(path, "mine") }.unwrap();

            let refusal = format!("{:#}", anyhow::Error::from(save(folder.path(), "text").unwrap_err()));

            assert!(refusal.contains(&format!("file {name},")), "{refusal}");
            assert_eq!([&folder, &elsewhere].map(|it| fs::read_dir(it).unwrap().count()), [1, 0]);
        }
    }
}
