//! Stand-ins for interfaces that have not landed yet.

use crate::backend::docker::engine::Engine;

pub(super) async fn owned_containers(_: &Engine, _: &str) -> super::Result<Vec<String>> {
    Ok(Vec::new())
}

pub(super) async fn remove_owned(_: &Engine, _: &str) -> super::Result<Vec<String>> {
    Ok(Vec::new())
}

pub(super) mod controllers {
    use crate::runtime::*;
    pub(crate) fn manager(client: kube::Client, concurrency: std::num::NonZeroUsize) -> Manager {
        let cache = Cache::new(client, |_| Scope::grouped_by(GroupBy::Label("")));
        Manager::new(cache, concurrency, |_, _, _| Box::pin(async { Ok(None) }))
    }
}
