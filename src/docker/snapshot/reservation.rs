//! The addresses and host ports that snapshots will want back. Labels on their volumes keep every home off them.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::str::FromStr;

use bollard::errors::Error as DockerError;
use bollard::query_parameters::ListVolumesOptions;

use super::blueprint::Blueprint;
use crate::docker::engine::Engine;
use crate::docker::label;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Reserved {
    pub(crate) addresses: HashSet<IpAddr>,
    pub(crate) ports: HashSet<u16>,
}

impl Reserved {
    pub(crate) async fn read(engine: &Engine) -> Result<Self, DockerError> {
        let filters = Some(HashMap::from([("label".to_owned(), vec![label::SNAPSHOT_OF.to_owned()])]));
        let volumes = engine.docker().list_volumes(Some(ListVolumesOptions { filters })).await?.volumes;
        Ok(Self::from_labels(&volumes.into_iter().flatten().map(|volume| volume.labels).collect::<Vec<_>>()))
    }

    fn from_labels(volumes: &[HashMap<String, String>]) -> Self {
        fn listed<T: FromStr>(volumes: &[HashMap<String, String>], key: &str) -> impl Iterator<Item = T> {
            let items = volumes.iter().filter_map(move |labels| labels.get(key)).flat_map(|list| list.split(','));
            items.filter_map(|item| item.parse().ok())
        }
        Self {
            addresses: listed(volumes, label::RESERVED_ADDRESSES).collect(),
            ports: listed(volumes, label::RESERVED_PORTS).collect(),
        }
    }
}

pub(super) fn labels(containers: &[&Blueprint]) -> HashMap<String, String> {
    let addresses = label::list(containers.iter().flat_map(|it| it.addresses()));
    let ports = label::list(containers.iter().flat_map(|it| it.published()).map(|it| it.port()));
    label::set([(label::RESERVED_ADDRESSES, &*addresses), (label::RESERVED_PORTS, &ports)])
}

#[cfg(test)]
mod tests {
    use super::super::blueprint::tests::blueprint;
    use super::*;

    #[test]
    fn a_volume_reserves_what_its_containers_had() {
        let reserved = Reserved::from_labels(&[labels(&[&blueprint(), &blueprint()]), labels(&[]), HashMap::new()]);

        assert_eq!(reserved, Reserved { addresses: ["172.29.0.7".parse().unwrap()].into(), ports: [11001].into() });
    }
}
