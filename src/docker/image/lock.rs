//! Taking turns with other capdock processes, whatever their home.

use std::{
    fs::{File, TryLockError},
    time::Duration,
};

use super::{ImageError, OnStep};

/// Asking again, unlike blocking a thread, lets the caller give up.
const RETRY_PERIOD: Duration = Duration::from_millis(200);

/// The right to build one image. The kernel takes it back when the process ends.
pub(super) struct HostLock {
    _file: File,
}

impl HostLock {
    pub(super) async fn on(image: &str, progress: OnStep<'_>) -> Result<Self, ImageError> {
        let failed = |cause| ImageError::Lock { image: image.into(), cause };
        let user = rustix::process::geteuid().as_raw();
        let name = image.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = std::env::temp_dir().join(format!("{name}.{user}.lock"));
        let file = File::options().create(true).append(true).open(path).map_err(failed)?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) => {}
            }
            if !std::mem::replace(&mut announced, true) {
                progress(&format!("Waiting for another build of {image}"));
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }
}
