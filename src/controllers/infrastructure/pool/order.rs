//! The version and the failure domain for which a pool made an infra machine.
//!
//! Another controller makes the Machine later, so the infra machine carries them as annotations until its Machine says
//! the same. From then on it has only upstream's keys.

use crate::api::core::Machine;
use crate::api::keys::annotation::{POOL_FAILURE_DOMAIN, POOL_VERSION};
use crate::object::Object;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in super::super) struct Order<'a> {
    pub(in super::super) version: Option<&'a str>,
    pub(in super::super) failure_domain: Option<&'a str>,
}

impl<'a> Order<'a> {
    pub(in super::super) fn of(host: &'a impl Object, machine: Option<&'a Machine>) -> Self {
        let spec = machine.map(|machine| &machine.spec);
        Self {
            version: host.annotation(POOL_VERSION).or_else(|| spec?.version.as_deref()),
            failure_domain: host.annotation(POOL_FAILURE_DOMAIN).or_else(|| spec?.failure_domain.as_deref()),
        }
    }

    pub(super) fn attach_to(self, host: &mut impl Object) {
        for (key, value) in [(POOL_VERSION, self.version), (POOL_FAILURE_DOMAIN, self.failure_domain)] {
            if let Some(value) = value {
                host.set_annotation(key, value);
            }
        }
    }

    /// A Machine takes its version from its kubelet in the end, so what it says before that may still change.
    pub(in super::super) fn drop_if_fulfilled(host: &mut impl Object, machine: &Machine) {
        let running = machine.status.node_info.as_ref().map(|info| info.kubelet_version.as_str());
        let version = machine.spec.version.as_deref().filter(|&version| Some(version) == running);
        for (key, said) in [(POOL_VERSION, version), (POOL_FAILURE_DOMAIN, machine.spec.failure_domain.as_deref())] {
            if said.is_some() && host.annotation(key) == said {
                host.remove_annotation(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::api::infrastructure::DevMachine;

    #[test]
    fn an_annotation_goes_only_when_the_machine_can_stand_in_for_it() {
        let order = Order { version: Some("v1.34.3"), failure_domain: Some("a") };
        let cases = [
            ("not joined", json!({"version": "v1.34.3"}), None, 2),
            ("joined", json!({"version": "v1.34.3", "failureDomain": "a"}), Some("v1.34.3"), 0),
            ("another kubelet", json!({"version": "v1.33.4", "failureDomain": "a"}), Some("v1.33.4"), 1),
            ("a core that copies no domain", json!({"version": "v1.34.3"}), Some("v1.34.3"), 1),
        ];
        for (case, spec, kubelet, left) in cases {
            let (mut host, mut machine) =
                (DevMachine::default(), from_value::<Machine>(json!({"spec": spec})).unwrap());
            if let Some(version) = kubelet {
                machine.status.node_info.get_or_insert_default().kubelet_version = version.into();
            }
            order.attach_to(&mut host);
            Order::drop_if_fulfilled(&mut host, &machine);
            assert_eq!((host.annotations().len(), Order::of(&host, Some(&machine))), (left, order), "{case}");
        }
    }
}
