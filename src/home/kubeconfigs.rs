//! Kubeconfig files, found and read as kubectl does it.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use kube::config::Kubeconfig;

use super::error::OnFile;
use super::{Error, Result};
use crate::render::text;
use crate::runtime::client_config;

/// The files of `$KUBECONFIG`, or else `~/.kube/config`. They need not exist.
pub(crate) fn of_user() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => env::home_dir().map(|folder| folder.join(".kube/config")).into_iter().collect(),
    }
}

/// All that exist of these files as one. The first to define a name wins.
pub(crate) fn read_all(files: &[PathBuf]) -> Result<Kubeconfig> {
    let mut present = files.iter().filter(|file| !matches!(file.try_exists(), Ok(false)));
    present.try_fold(Kubeconfig::default(), |all, file| Ok(client_config::merge(all, read(file)?)))
}

/// The paths in it become absolute, so that a copy works from any folder.
pub(crate) fn read(file: &Path) -> Result<Kubeconfig> {
    let malformed = |reason: String| Error::Kubeconfig(format!("{}: {reason}", file.display()).into());
    let text = text::decode(&fs::read(file).on_file("read the kubeconfig", file)?).map_err(malformed)?;
    let mut kubeconfig = client_config::parse(&text).map_err(|error| malformed(error.to_string()))?;

    let file = path::absolute(file).on_file("find", file)?;
    let anchor = |path: &mut String| *path = file.parent().unwrap_or(&file).join(&*path).display().to_string();
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority.iter_mut().for_each(anchor);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        // A bare name is looked up in PATH.
        let program = user.exec.as_mut().and_then(|exec| exec.command.as_mut()).filter(|name| name.contains('/'));
        let files = [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), program];
        files.into_iter().flatten().for_each(anchor);
    }
    Ok(kubeconfig)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_skips_what_is_missing_and_each_path_is_relative_to_its_own_file() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["missing", "first", "team/second"].map(|name| folder.path().join(name));
        fs::create_dir(folder.path().join("team")).unwrap();
        fs::write(&files[1], "current-context: ''\nusers: [{name: a, user: {tokenFile: /t, exec: {command: sso}}}]")
            .unwrap();
        let second =
            "current-context: b\nusers: [{name: a}, {name: b, user: {client-key: k, exec: {command: bin/sso}}}]";
        fs::write(&files[2], second).unwrap();

        let all = serde_json::json!(read_all(&files).unwrap());

        let in_team = |name| folder.path().join("team").join(name).display().to_string();
        let (a, b) = (&all["users"][0]["user"], &all["users"][1]["user"]);
        assert_eq!([&all["current-context"], &a["tokenFile"], &a["exec"]["command"]], ["b", "/t", "sso"]);
        assert_eq!([&b["client-key"], &b["exec"]["command"]], [&in_team("k"), &in_team("bin/sso")]);
        assert!(read(&files[0]).is_err());
    }
}
