//! A node's link to the image cache.
//!
//! Only a pass makes one anew, so a daemon that has handed a cluster over leaves its nodes to the next.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::api::feature::Feature;
use crate::api::host::HOST_NAME;
use crate::backend::NodeOptions;
use crate::backend::docker::Docker;
use crate::docker::containers::Container;
use crate::docker::image;
use crate::docker::image_cache::Access;
use crate::host::digest;
use crate::runtime::{Pass, Tasks};

const AFTER_BREAK: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct CacheLink {
    /// The digest of what it was made for.
    made_for: String,
    task: Tasks<(), ()>,
    /// Why the last try to make it failed, if it did.
    failure: Arc<Mutex<Option<String>>>,
}

/// Keeps a node that has booted linked, if it is to be. Says what stands in the way, if anything does.
pub(in super::super) fn keep(docker: &Docker, pass: &Pass, node: &Container, options: &NodeOptions) -> Option<String> {
    let access = (options.features.contains(&Feature::HostImages) && node.is_active()).then(|| access(options));
    let made_for = digest(&(&access, &node.endpoint_id));
    docker.known(&node.id, |known| {
        known.ties.link.take_if(|link| link.made_for != made_for);
        let access = access?;
        let link = known.ties.link.get_or_insert_with(|| CacheLink { made_for, ..CacheLink::default() });
        let serve = || {
            let (cache, node) = (docker.image_cache.clone(), node.clone());
            let (failure, waker) = (link.failure.clone(), pass.waker().clone());
            async move {
                let linked = cache.link(&node).await;
                let outcome =
                    linked.as_ref().err().map(|error| format!("{} cannot have the host's images: {error}", node.name));
                if std::mem::replace(&mut *failure.lock(), outcome.clone()) != outcome {
                    waker.wake();
                }
                let Ok(link) = linked else { return tokio::time::sleep(AFTER_FAILURE).await };
                let cause = cache.serve(link, access).await;
                tracing::debug!("the image cache's link to {} broke: {cause}", node.name);
                tokio::time::sleep(AFTER_BREAK).await;
            }
        };
        if link.task.poll(&(), pass.waker(), serve).is_some() {
            pass.waker().wake();
        }
        link.failure.lock().clone()
    })
}

fn access(options: &NodeOptions) -> Access {
    // `up` has given a proxy on this machine the name by which nodes know it.
    let from_here = |url: &str| url.replace(HOST_NAME, "localhost");
    Access {
        mirrors: options.registry_mirrors.iter().map(|it| (it.registry.clone(), it.url.clone())).collect(),
        ca_certificates: options.ca_certificates.clone(),
        http_proxy: from_here(&options.proxy.http),
        https_proxy: from_here(&options.proxy.https),
        no_proxy: options.proxy.bypassed.clone(),
        is_offline: image::offline(),
    }
}
