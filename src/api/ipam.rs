//! The kinds of `ipam.cluster.x-k8s.io`. They are a contract between providers: no controller of ours acts on them.

use super::common::ContractVersionedObjectReference;
use super::condition::Conditions;
use super::deprecated_status::{Deprecated, OldConditions};
use super::schema::Column;

const POOL_NAME: Column = Column::text("Pool Name", ".spec.poolRef.name");
const POOL_KIND: Column = Column::text("Pool Kind", ".spec.poolRef.kind");

kind! {
    /// A request to an IPAM provider for an address from one of its pools.
    struct IPAddressClaim as "ipaddressclaims" in IPAM { spec: IpAddressClaimSpec, status: IpAddressClaimStatus }
    required: &["spec"],
    columns: &[POOL_NAME, POOL_KIND, Column::AGE],
}

kind! {
    /// An address that an IPAM provider has given to a claim.
    struct IPAddress as "ipaddresses" in IPAM { spec: IpAddressSpec }
    required: &["spec"],
    columns: &[Column::text("Address", ".spec.address"), POOL_NAME, POOL_KIND, Column::AGE],
}

objects! {
    /// The address that is wanted. It cannot change.
    struct IpAddressClaimSpec {
        required {
            /// The pool to take it from.
            pool_ref: ContractVersionedObjectReference,
        }
        optional {
            /// The Cluster that it is for.
            cluster_name: Option<String> where length(1, 63),
        }
    }

    /// What has come of the claim.
    struct IpAddressClaimStatus where not_empty() {
        optional {
            /// The claim's state.
            conditions: Conditions,
            /// The IPAddress that it was given.
            address_ref: Option<NameReference>,
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }

    /// The address. It cannot change.
    struct IpAddressSpec {
        required {
            /// The IPAddressClaim that it was given to.
            claim_ref: NameReference,
            /// The pool that it came from.
            pool_ref: ContractVersionedObjectReference,
            /// An IPv4 or IPv6 address.
            address: String where length(1, 39),
            /// The length of its network's prefix.
            prefix: i32 where range(0, 128),
        }
        optional {
            /// Its network's gateway.
            gateway: Option<String> where length(1, 39),
        }
    }

    /// An object in the same namespace.
    struct NameReference {
        required {
            /// Its name.
            name: String where subdomain(),
        }
    }
}
