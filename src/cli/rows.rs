//! The columns of what `get` lists. Without `-o wide` they fit 80 characters, unless names are long.

use jiff::Timestamp;

use super::listing::Shown::{AcrossNamespaces, Always, IfRoom, IfWide};
use super::listing::{Listed, Shown};
use super::table::{age, or_none};
use crate::client::list::{ClusterSummary, MachineSummary};
use crate::client::services::{PortSummary, ServiceSummary};
use crate::client::status::health::Health;

const DELETED: &str = "Deleted";

impl Listed for ClusterSummary {
    const PLURAL: &str = "clusters";
    const COLUMNS: &[(&str, Shown)] = &[
        ("NAMESPACE", AcrossNamespaces),
        ("NAME", Always),
        ("STATUS", Always),
        ("CONTROL-PLANES", IfRoom),
        ("WORKERS", IfRoom),
        ("VERSION", IfRoom),
        ("AGE", IfRoom),
        ("PHASE", IfWide),
        ("AVAILABLE", IfWide),
        ("CLASS", IfWide),
        ("PROBLEM", IfWide),
    ];

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn rows(&self, now: Timestamp) -> Vec<Vec<String>> {
        vec![vec![
            self.namespace.clone(),
            self.name.clone(),
            format!("{}{}", self.status, if self.paused { ",Paused" } else { "" }),
            self.control_planes.to_string(),
            self.workers.to_string(),
            or_none(self.version.as_deref()),
            age(self.created, now),
            self.phase.clone(),
            self.available.to_string(),
            or_none(self.class.as_deref()),
            or_none(self.problem.as_deref()),
        ]]
    }

    fn deleted(self) -> Self {
        Self { status: Health::Deleted, problem: None, phase: DELETED.to_owned(), available: false, ..self }
    }
}

impl Listed for MachineSummary {
    const PLURAL: &str = "machines";
    const COLUMNS: &[(&str, Shown)] = &[
        ("NAMESPACE", AcrossNamespaces),
        ("NAME", Always),
        ("CLUSTER", IfRoom),
        ("PHASE", Always),
        ("READY", Always),
        ("VERSION", IfRoom),
        ("AGE", IfRoom),
        ("ROLE", IfWide),
        ("ADDRESS", IfWide),
    ];

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn rows(&self, now: Timestamp) -> Vec<Vec<String>> {
        vec![vec![
            self.namespace.clone(),
            self.name.clone(),
            self.cluster.clone(),
            self.phase.clone(),
            self.ready.to_string(),
            or_none(self.version.as_deref()),
            age(self.created, now),
            self.role.to_owned(),
            or_none(self.address.as_deref()),
        ]]
    }

    fn deleted(self) -> Self {
        Self { phase: DELETED.to_owned(), ready: false, ..self }
    }

    fn node(&self) -> Option<&str> {
        self.host.as_deref()
    }
}

impl Listed for ServiceSummary {
    const PLURAL: &str = "LoadBalancer Services";
    const COLUMNS: &[(&str, Shown)] =
        &[("NAMESPACE", Always), ("NAME", Always), ("EXTERNAL-IP", Always), ("PORT", Always), ("LOCAL", Always)];

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn rows(&self, _: Timestamp) -> Vec<Vec<String>> {
        let addresses = match (&self.addresses[..], &self.ports[..]) {
            (_, []) => return vec![vec![self.namespace.clone(), self.name.clone(), "<deleted>".to_owned()]],
            ([], _) => "<pending>".to_owned(),
            (addresses, _) => addresses.join(","),
        };
        let row = |PortSummary { port, protocol, local }: &PortSummary| {
            let port = format!("{port}/{protocol}");
            vec![self.namespace.clone(), self.name.clone(), addresses.clone(), port, or_none(local.as_deref())]
        };
        self.ports.iter().map(row).collect()
    }

    /// A LoadBalancer Service that exists has a port.
    fn deleted(self) -> Self {
        Self { addresses: Vec::new(), ports: Vec::new(), ..self }
    }
}
