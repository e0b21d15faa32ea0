//! Why containers could not be saved or made again.

use crate::docker;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{container} has no fixed address on the network {network}, so its certificates would not fit a copy of it\n\
         Snapshots need a network that capdock made. kind's network is none."
    )]
    NotPinned { container: String, network: String },
    #[error("{container} has a volume at {path}, and a snapshot can hold only the one at /var")]
    OtherVolume { container: String, path: String },
    #[error("{0}. It may have been pruned from Docker")]
    Missing(String),
    #[error("the saved disk of {0} is damaged")]
    Damaged(String),
    #[error("the snapshot cannot be copied: {0}")]
    NotCopyable(String),
    #[error("{0}")]
    InTheWay(String),
    #[error("Docker's disk is full\nMake room, and try again. `docker system df` shows what takes it up.")]
    DiskFull,
    #[error(transparent)]
    Docker(docker::Error),
}

impl From<docker::Error> for Error {
    fn from(error: docker::Error) -> Self {
        let text = error.to_string().to_lowercase();
        // The last is how tar reports the write that fills a disk.
        let is_full =
            ["no space left on device", "disk quota exceeded", "wrote only"].iter().any(|it| text.contains(it));
        if is_full { Self::DiskFull } else { Self::Docker(error) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::docker;

    #[test]
    fn a_full_disk_is_told_from_other_failures_of_tar() {
        let cases = [
            ("tar: /snapshot/a.tar: Wrote only 106496 of 131072 bytes", true),
            ("tar: ./lib/a: Cannot write: No space left on device", true),
            ("tar: ./lib/a: Cannot open: Permission denied", false),
        ];
        for (output, is_full) in cases {
            let failure =
                docker::Error::Command { action: "save".into(), container: "a".into(), code: 2, output: output.into() };
            assert_eq!(matches!(Error::from(failure), Error::DiskFull), is_full, "{output}");
        }
    }
}
