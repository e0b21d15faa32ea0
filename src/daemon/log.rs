//! The daemon's log, which never takes more than twice [`LIMIT`] of the disk.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Mutex;

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, Registry, fmt};

use crate::home::{Entry, Home, LogFormat, Result};
use crate::render::redact::redact_urls;

const LIMIT: u64 = 8 << 20;

/// Holds a `tracing` filter, such as `capdock=debug`.
const FILTER_VARIABLE: &str = "CAPDOCK_LOG";
/// The client logs every failed request, though it also returns it; a booting cluster causes several a second.
const DEFAULT_FILTER: &str = "warn,capdock=info,kube_client=off";

/// How many lines explain a daemon that died without a word.
const TAIL: usize = 10;

pub(crate) struct Log {
    file: File,
    path: PathBuf,
    older: PathBuf,
    limit: u64,
}

impl Log {
    pub(crate) fn open(home: &Home) -> Result<Self> {
        let file = home.open(Entry::Log)?;
        Ok(Self { file, path: home.entry(Entry::Log), older: home.entry(Entry::OlderLog), limit: LIMIT })
    }

    /// Whether this process's standard error is this log, which is how a daemon is started in the background.
    pub(super) fn is_standard_error(&self) -> bool {
        match (rustix::fs::fstat(&self.file), rustix::fs::fstat(io::stderr())) {
            (Ok(log), Ok(stderr)) => (log.st_dev, log.st_ino) == (stderr.st_dev, stderr.st_ino),
            _ => false,
        }
    }

    /// Sends this process's events and panics to the log, and to standard error if that is something else.
    pub(crate) fn install(self, format: LogFormat) {
        let echo = (!self.is_standard_error()).then(|| layer(format, io::stderr()));
        install(echo.into_iter().chain([layer(format, self)]).collect());
    }

    /// Copies and truncates instead of renaming, so that standard error still leads here afterwards.
    fn rotate(&mut self) -> io::Result<()> {
        let copied = fs::copy(&self.path, &self.older);
        self.file.set_len(0)?;
        copied.map(drop)
    }
}

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.size() + event.len() as u64 > self.limit {
            self.rotate()?;
        }
        self.file.write(event)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// For a daemon that has no home.
pub(super) fn to_standard_error(format: LogFormat) {
    install(vec![layer(format, io::stderr())]);
}

type Output = Box<dyn Layer<Registry> + Send + Sync>;

/// Takes the credentials out of URLs. Each event comes in one write.
struct Redacting<W>(W);

impl<W: Write> Write for Redacting<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.write_all(redact_urls(String::from_utf8_lossy(event).into_owned()).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn layer(format: LogFormat, writer: impl Write + Send + 'static) -> Output {
    let layer = fmt::layer().with_ansi(false).with_writer(Mutex::new(Redacting(writer)));
    match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    }
}

fn install(outputs: Vec<Output>) {
    let filter = EnvFilter::try_from_env(FILTER_VARIABLE).unwrap_or_else(|_| EnvFilter::new(DEFAULT_FILTER));
    // Fails only if the program that embeds capdock has a subscriber, which then gets the events.
    let _ = tracing_subscriber::registry().with(outputs).with(filter).try_init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// A place in the log, from which to read what a new daemon wrote.
pub(crate) struct Bookmark {
    file: File,
    offset: u64,
}

impl Bookmark {
    pub(crate) fn at_end(home: &Home) -> Result<Self> {
        let file = home.open(Entry::Log)?;
        let offset = file.metadata().map_or(0, |metadata| metadata.size());
        Ok(Self { file, offset })
    }

    /// Why the daemon ended, as far as the log says.
    pub(crate) fn last_words(mut self) -> String {
        let rotated = self.file.metadata().is_ok_and(|metadata| metadata.size() < self.offset);
        let start = if rotated { 0 } else { self.offset };
        let mut text = Vec::new();
        match self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.read_to_end(&mut text)) {
            Ok(_) => last_words(&String::from_utf8_lossy(&text)),
            Err(error) => format!("its log cannot be read: {error}"),
        }
    }
}

/// The error that a process prints as it exits follows its last event. Failing that, the last events must do.
fn last_words(log: &str) -> String {
    let is_dated = |line: &str| line.split(' ').next().is_some_and(|word| word.parse::<jiff::Timestamp>().is_ok());
    let is_event = |line: &&str| line.starts_with('{') || is_dated(line);
    let lines: Vec<&str> = log.lines().collect();
    let count = match lines.iter().rev().take_while(|line| !is_event(line)).count() {
        0 => TAIL,
        printed => printed,
    };
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_moves_aside_and_nothing_older_is_kept() {
        let (home, _guard) = Home::temporary();
        let mut log = Log { limit: 10, ..Log::open(&home).unwrap() };

        for event in ["one\n", "two\n", "three\n", "four\n"] {
            log.write_all(event.as_bytes()).unwrap();
        }

        assert_eq!(fs::read_to_string(home.entry(Entry::Log)).unwrap(), "four\n");
        assert_eq!(fs::read_to_string(home.entry(Entry::OlderLog)).unwrap(), "three\n");
    }

    #[test]
    fn the_last_words_are_the_printed_error_or_else_the_last_events() {
        let event = "2026-01-02T03:04:05.678901Z  INFO capdock: starting";
        assert_eq!(last_words(&format!("{event}\nerror: no port\nfree it\n")), "error: no port\nfree it");
        assert_eq!(last_words(&format!("{event}\n")), event);
        assert_eq!(last_words("{\"message\":\"starting\"}\nerror: no port\n"), "error: no port");
        assert_eq!(last_words(""), "");
    }

    #[test]
    fn no_password_of_a_url_reaches_the_log() {
        let mut log = Redacting(Vec::new());
        log.write_all(b"cannot reach http://kim:hunter2@proxy\n").unwrap();
        assert_eq!(log.0, b"cannot reach http://kim:<redacted>@proxy\n");
    }
}
