//! Running the recipes under `images/`, which are embedded in the binary.

use std::{collections::VecDeque, io, path::Path, process::Stdio};

use bollard::{errors::Error as DockerError, query_parameters::ImportImageOptions};
use futures::TryStreamExt;
use include_dir::{Dir, include_dir};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::Command,
};
use tokio_util::io::ReaderStream;

use super::{OnStep, Recipe, versions};
use crate::api::version::Version;
use crate::docker::engine::Engine;

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/images");

const LINES_KEPT: usize = 15;
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BuildError {
    #[error("images are built only on Linux. Build it there, and bring it with `docker save` and `docker load`")]
    NotLinux,
    #[error(
        "there is no bash here, as in a daemon's pod. Run `capdock image build --kubernetes-version VERSION` on the \
         machine that runs Docker"
    )]
    NoBash,
    #[error("capdock has no packages for that version")]
    UnknownVersion,
    #[error("its recipe could not be started: {0}")]
    Start(#[from] io::Error),
    #[error("{0}")]
    Recipe(String),
    #[error("Docker could not load it: {0}")]
    Load(Box<DockerError>),
}

/// Builds the image into Docker.
///
/// If the future is dropped, the script runs on until it finds its output closed, and then cleans up after itself.
pub(super) async fn build(engine: &Engine, recipe: &Recipe, progress: OnStep<'_>) -> Result<(), BuildError> {
    let suits = |wanted: Version| versions::packaged().any(|known| known.release() == wanted.release());
    if matches!(recipe, Recipe::Node(version) if !version.parse().is_ok_and(suits)) {
        return Err(BuildError::UnknownVersion);
    }
    if !cfg!(target_os = "linux") {
        return Err(BuildError::NotLinux);
    }
    let image = recipe.image();
    let report = |step: &str| progress(&format!("Building {image}: {step}"));
    let folder = tempfile::tempdir()?;
    RECIPES.extract(folder.path())?;

    if let Recipe::Node(version) = recipe {
        report("Looking for packages");
        if !packaged_versions(folder.path()).await?.lines().any(|known| known == version.trim_start_matches('v')) {
            return Err(BuildError::UnknownVersion);
        }
    }

    let mut script = script(folder.path());
    if let Recipe::Daemon(_) = recipe {
        script.env("CAPDOCK_BINARY", std::env::current_exe()?);
    }
    script.arg(recipe.role().to_string()).arg(&image).args(recipe.kubernetes_version());
    let mut child = script.spawn().map_err(not_started)?;
    let (Some(archive), Some(log)) = (child.stdout.take(), child.stderr.take()) else {
        return Err(io::Error::other("it has no output pipes").into());
    };
    let (loaded, transcript) = tokio::join!(load(engine, archive), Transcript::follow(log, &report));
    match (child.wait().await?.success(), loaded) {
        (true, Ok(())) => Ok(()),
        // Either failure breaks the pipe and so causes the other. The script's last step is to write the archive.
        (succeeded, Err(error)) if succeeded || transcript.is_loading() => Err(BuildError::Load(error.into())),
        _ => Err(transcript.into_error()),
    }
}

fn script(folder: &Path) -> Command {
    let mut command = Command::new("bash");
    command.arg(folder.join("build")).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn not_started(cause: io::Error) -> BuildError {
    if cause.kind() == io::ErrorKind::NotFound { BuildError::NoBash } else { cause.into() }
}

async fn packaged_versions(folder: &Path) -> Result<String, BuildError> {
    let output = script(folder).arg("versions").output().await.map_err(not_started)?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(Transcript::follow(output.stderr.as_slice(), &|_| ()).await.into_error())
    }
}

async fn load(engine: &Engine, archive: impl AsyncRead + Send + Unpin + 'static) -> Result<(), DockerError> {
    // The request waits for the first bytes, so that its deadline does not run during the build.
    let mut archive = BufReader::new(archive);
    archive.fill_buf().await?;
    let options = ImportImageOptions { quiet: true, ..ImportImageOptions::default() };
    let replies = engine.docker().import_image_stream(options, ReaderStream::with_capacity(archive, CHUNK_BYTES), None);
    replies.try_for_each(|_| async { Ok(()) }).await
}

/// What is worth keeping of the script's standard error.
#[derive(Default)]
struct Transcript {
    step: String,
    advice: Option<String>,
    tail: VecDeque<String>,
}

impl Transcript {
    async fn follow(log: impl AsyncRead + Unpin, report: OnStep<'_>) -> Self {
        let mut transcript = Self::default();
        let mut lines = BufReader::new(log).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = String::from_utf8_lossy(&line);
            if let Some(step) = line.strip_prefix("==> ") {
                report(step);
                transcript = Self { step: step.into(), ..Self::default() };
            } else if let Some(advice) = line.strip_prefix("!!! ") {
                transcript.advice = Some(advice.into());
            } else {
                if transcript.tail.len() == LINES_KEPT {
                    transcript.tail.pop_front();
                }
                transcript.tail.push_back(line.into_owned());
            }
        }
        transcript
    }

    fn is_loading(&self) -> bool {
        self.step.starts_with("Loading")
    }

    fn into_error(self) -> BuildError {
        let Self { step, advice, tail } = self;
        let output = Vec::from(tail).join("\n  ");
        BuildError::Recipe(advice.unwrap_or_else(|| format!("the step {step:?} failed. Its last output:\n  {output}")))
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn a_failed_build_names_its_step_and_quotes_only_that_steps_output() {
        let steps = Mutex::new(Vec::new());
        let log = "==> Fetching\nfine\n==> Installing\nE: no route\n";
        let transcript = Transcript::follow(log.as_bytes(), &|step| steps.lock().push(step.to_owned())).await;
        assert_eq!(*steps.lock(), ["Fetching", "Installing"]);
        assert_eq!(
            transcript.into_error().to_string(),
            "the step \"Installing\" failed. Its last output:\n  E: no route"
        );
    }

    #[tokio::test]
    async fn the_recipes_own_advice_replaces_its_output() {
        let transcript = Transcript::follow("noise\n!!! install micromamba\n".as_bytes(), &|_| ()).await;
        assert_eq!(transcript.into_error().to_string(), "install micromamba");
    }

    #[test]
    fn every_recipe_is_embedded() {
        let versioned = [Recipe::Node("v1.34.3".into()), Recipe::Daemon("1".into())];
        for recipe in versioned.into_iter().chain([Recipe::LoadBalancer, Recipe::Registry, Recipe::Relay, Recipe::Api])
        {
            assert!(RECIPES.contains(format!("{}/recipe.sh", recipe.role())), "{recipe:?}");
        }
    }
}
