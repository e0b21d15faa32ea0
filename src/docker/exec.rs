//! Running a command in a container.

use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error as DockerError;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::StreamReader;

use super::Error;
use super::containers::{Container, Containers};
use super::error::{Result, failed_to};
use crate::host::wait;

/// The engine closes a command's output a moment before it records the exit code.
const EXIT_CODE_POLL: Duration = Duration::from_millis(10);

pub(crate) type Input<'a> = BoxStream<'a, Result<Bytes, DockerError>>;

/// A command, and what it is for, in words that complete "cannot ...".
pub(crate) struct Exec<'a> {
    containers: &'a Containers,
    container: &'a Container,
    action: &'a str,
    argv: Vec<String>,
}

impl Containers {
    pub(crate) fn exec<'a>(&'a self, container: &'a Container, action: &'a str, argv: &[&str]) -> Exec<'a> {
        Exec { containers: self, container, action, argv: argv.iter().map(|&word| word.to_owned()).collect() }
    }
}

impl Exec<'_> {
    /// Gives the standard output, or an error unless the exit code is 0.
    pub(crate) async fn run(self) -> Result<String> {
        self.finish(None).await
    }

    pub(crate) async fn send(self, input: String) -> Result<String> {
        self.pipe(stream::iter([Ok(input.into())]).boxed()).await
    }

    pub(crate) async fn pipe(self, input: Input<'_>) -> Result<String> {
        self.finish(Some(input)).await
    }

    /// The standard output as it comes. If the command fails, it merely ends early.
    pub(crate) async fn stream(self) -> Result<Input<'static>> {
        let (_, attached) = self.start(false).await.map_err(self.failure())?;
        let StartExecResults::Attached { output, .. } = attached else { return Ok(stream::empty().boxed()) };
        let standard_output =
            |chunk| async move { Ok(if let LogOutput::StdOut { message } = chunk { Some(message) } else { None }) };
        Ok(output.try_filter_map(standard_output).boxed())
    }

    /// The standard output and input of a command that goes on. Whatever it says on standard error ends the reading.
    pub(crate) async fn attach(self) -> Result<(Pin<Box<dyn AsyncRead + Send>>, Pin<Box<dyn AsyncWrite + Send>>)> {
        let (_, attached) = self.start(true).await.map_err(self.failure())?;
        let StartExecResults::Attached { output, input } = attached else {
            return Ok((Box::pin(tokio::io::empty()), Box::pin(tokio::io::sink())));
        };
        let output = output.map(|chunk| match chunk.map_err(io::Error::other)? {
            LogOutput::StdOut { message } => Ok(message),
            complaint => Err(io::Error::other(complaint.to_string().trim().to_owned())),
        });
        Ok((Box::pin(StreamReader::new(output)), input))
    }

    /// For a person. With `terminal`, which is a value of `$TERM`, the command gets one.
    pub(crate) async fn interact(self, terminal: Option<&str>) -> Result<Interactive> {
        let (id, attached) = self.start_on(true, terminal).await.map_err(self.failure())?;
        let (output, input) = match attached {
            StartExecResults::Attached { output, input } => (output, input),
            StartExecResults::Detached => (stream::empty().boxed(), Box::pin(tokio::io::sink()) as _),
        };
        Ok(Interactive { output, input, process: Process { containers: self.containers.clone(), id } })
    }

    async fn finish(self, input: Option<Input<'_>>) -> Result<String> {
        let (code, stdout, stderr) = self.converse(input).await.map_err(self.failure())?;
        if code == 0 {
            return Ok(stdout);
        }
        let output = if stderr.trim().is_empty() { stdout } else { stderr }.trim().to_owned();
        Err(Error::Command { action: self.action.to_owned(), container: self.container.name.clone(), code, output })
    }

    fn failure(&self) -> impl FnOnce(DockerError) -> Error + use<> {
        failed_to(format!("{} in {}", self.action, self.container.name))
    }

    async fn start(&self, with_input: bool) -> Result<(String, StartExecResults), DockerError> {
        self.start_on(with_input, None).await
    }

    async fn start_on(
        &self,
        with_input: bool,
        terminal: Option<&str>,
    ) -> Result<(String, StartExecResults), DockerError> {
        let config = ExecConfig {
            tty: Some(terminal.is_some()),
            env: terminal.map(|kind| vec![format!("TERM={kind}")]),
            cmd: Some(self.argv.clone()),
            attach_stdin: Some(with_input),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..ExecConfig::default()
        };
        let id = self.containers.docker.create_exec(&self.container.id, config).await?.id;
        let attached = self
            .containers
            .docker
            .start_exec(&id, terminal.map(|_| StartExecOptions { tty: true, ..Default::default() }))
            .await?;
        Ok((id, attached))
    }

    async fn converse(&self, input: Option<Input<'_>>) -> Result<(i64, String, String), DockerError> {
        let (id, attached) = self.start(input.is_some()).await?;
        let (mut stdout, mut stderr) = Default::default();
        if let StartExecResults::Attached { output, input: mut sink } = attached {
            let feed = async {
                let Some(mut input) = input else { return Ok(()) };
                // A command that stops reading explains itself by its exit code.
                while let Some(chunk) = input.try_next().await? {
                    if sink.write_all(&chunk).await.is_err() {
                        break;
                    }
                    wait::advance();
                }
                let _ = sink.shutdown().await;
                Ok::<_, DockerError>(())
            };
            // Once the command has ended, the engine neither takes more input nor refuses it.
            let mut gathering = pin!(gather(output));
            (stdout, stderr) = tokio::select! {
                gathered = &mut gathering => gathered?,
                fed = feed => {
                    fed?;
                    gathering.await?
                }
            };
        }
        Ok((Process { containers: self.containers.clone(), id }.exit_code().await?, stdout, stderr))
    }
}

/// A command that runs, with its streams.
pub(crate) struct Interactive {
    pub(crate) output: BoxStream<'static, Result<LogOutput, DockerError>>,
    pub(crate) input: Pin<Box<dyn AsyncWrite + Send>>,
    pub(crate) process: Process,
}

pub(crate) struct Process {
    containers: Containers,
    id: String,
}

impl Process {
    /// It fails only if the command has ended, and then nothing is drawn any more.
    pub(crate) async fn resize(&self, columns: u16, rows: u16) {
        let size = ResizeExecOptions { w: columns.into(), h: rows.into() };
        let _ = self.containers.docker.resize_exec(&self.id, size).await;
    }

    /// Waits for its end.
    pub(crate) async fn exit_code(&self) -> Result<i64, DockerError> {
        loop {
            let exec = self.containers.docker.inspect_exec(&self.id).await?;
            if exec.running != Some(true) {
                return Ok(exec.exit_code.unwrap_or(-1));
            }
            tokio::time::sleep(EXIT_CODE_POLL).await;
        }
    }
}

async fn gather(output: impl Stream<Item = Result<LogOutput, DockerError>>) -> Result<(String, String), DockerError> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut output = pin!(output);
    while let Some(chunk) = output.try_next().await? {
        match chunk {
            LogOutput::StdErr { message } => stderr.extend(message),
            other => stdout.extend(other.into_bytes()),
        }
    }
    Ok((String::from_utf8_lossy(&stdout).into_owned(), String::from_utf8_lossy(&stderr).into_owned()))
}
