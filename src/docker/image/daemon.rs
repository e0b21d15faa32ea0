//! The image of the running binary, for a daemon in a cluster.

use std::fs::File;
use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256};

use super::{ImageError, Images, OnStep, Recipe};
use super::{builder, lock_build};

const DIGEST_BYTES: usize = 6;

/// What [`Images::daemon`] would call it. Needs no Docker.
pub(crate) async fn name() -> Result<String, ImageError> {
    Ok(recipe().await?.image())
}

pub(crate) fn require_linux_binary() -> Result<(), ImageError> {
    if cfg!(target_os = "linux") { Ok(()) } else { Err(ImageError::NoLinuxBinary) }
}

/// Tagged by content, so that a new binary rolls out and an unchanged one costs nothing.
async fn recipe() -> Result<Recipe, ImageError> {
    require_linux_binary()?;
    let digest = tokio::task::spawn_blocking(|| digest(File::open(std::env::current_exe()?)?)).await;
    let digest = digest.map_err(io::Error::other).flatten().map_err(ImageError::OwnBinary)?;
    Ok(Recipe::Daemon(format!("{}-{digest}", env!("CARGO_PKG_VERSION"))))
}

fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut context, mut buffer) = (Context::new(&SHA256), vec![0; 1 << 20]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(&context.finish().as_ref()[..DIGEST_BYTES])),
            count => context.update(&buffer[..count]),
        }
    }
}

impl Images {
    /// Builds the image unless Docker has it, and returns its name.
    pub(crate) async fn daemon(&self, progress: OnStep<'_>) -> Result<String, ImageError> {
        let recipe = recipe().await?;
        let image = recipe.image();
        let _lock = lock_build(&image, progress).await?;
        if !self.has(&image).await?
            && let Err(build) = builder::build(&self.engine, &recipe, progress).await
        {
            return Err(ImageError::Unbuildable { image, build });
        }
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_covers_all_of_the_content() {
        assert_eq!(digest(b"abc".as_slice()).unwrap(), "ba7816bf8f01");
        assert_eq!(digest(b"a".chain(b"bc".as_slice())).unwrap(), "ba7816bf8f01");
    }
}
