//! IPAddresses and their claims.

use std::net::IpAddr;

use super::{Admit, Field, Refusal, metadata, template};
use crate::api::ipam::{IPAddress, IPAddressClaim};

impl Admit for IPAddressClaim {
    fn validate(&self, _at: &Field<'_>) {}

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        template::require_unchanged(&self.spec, &old.spec, "make a new claim", &at.field("spec"));
    }
}

impl Admit for IPAddress {
    fn validate(&self, at: &Field<'_>) {
        let (spec, at) = (&self.spec, at.field("spec"));
        let address = spec.address.parse::<IpAddr>();
        at.field("prefix").require(spec.prefix <= 32 || !matches!(address, Ok(IpAddr::V4(_))), "is at most 32 in IPv4");
        at.field("address").require_ok(address);
        at.field("gateway").require_ok(spec.gateway.as_deref().map(str::parse::<IpAddr>).transpose());
        metadata::validate_reference(&spec.pool_ref, &at.field("poolRef"));
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        template::require_unchanged(&self.spec, &old.spec, "make a new address", &at.field("spec"));
    }
}

/// The rule for a new address whose claim exists.
pub(crate) fn against_claim(address: &IPAddress, claim: &IPAddressClaim) -> Vec<Refusal> {
    Field::inspect(false, |at| {
        at.field("spec.poolRef").require(
            address.spec.pool_ref == claim.spec.pool_ref,
            "must have the apiGroup, kind and name of the claim's",
        );
    })
}
