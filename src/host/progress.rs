//! How long operations tell their caller what is going on. Only `cli` prints.

/// Receives the progress of one operation.
pub(crate) trait Progress: Sync {
    /// A step begins, such as "Starting the daemon". It lasts until the next one, or until the operation returns.
    fn step(&self, doing: &str);

    /// Something that the user should still know when the operation is over.
    fn note(&self, fact: &str);
}
