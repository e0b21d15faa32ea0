//! Keeps a machine's certificates valid, in place.
//!
//! It asks nothing of the workload cluster, whose API is down once they have expired.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;

use super::observe::Parents;
use crate::api::condition::{Condition, Conditions};
use crate::api::keys::group;
use crate::backend::{Backend, CertificateFile, MachineSpec, Role};
use crate::contract::{self, secrets};
use crate::controllers::infrastructure::ask;
use crate::pki::{Authority, Certificate};
use crate::runtime::{Error, Pass, Result};

/// A machine has this condition only while it is false.
pub(super) const CERTIFICATES_VALID: &str = "CertificatesValid";
pub(super) const EXPIRED: &str = "Expired";
const EXPIRING: &str = "Expiring";

/// As long as a generated CA. A cluster keeps running without the daemon, so nothing may depend on a yearly renewal.
const LONG_DAYS: u32 = 3650;
/// Of kubeadm's year. It is early for the same reason, and yet leaves a new cluster alone.
const RENEW_BELOW_DAYS: i64 = 330;
const WARN_BELOW_DAYS: i64 = 30;
/// How the names of the Secrets with a cluster's CAs end.
const AUTHORITIES: [&str; 3] = ["ca", "etcd", "proxy"];

/// What the user has said of kubeadm's certificates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Policy {
    Unset,
    /// The control plane replaces the Machine before they expire, if the cluster runs then.
    Rollout,
    /// They have a validity of the user's choice, and nothing is to extend it.
    Fixed,
}

impl Policy {
    pub(super) async fn read(pass: &Pass, parents: &Parents, role: Role) -> Result<Self> {
        let plane = parents.cluster.as_ref().and_then(|cluster| cluster.spec.control_plane_ref.as_ref());
        let config = parents.machine.as_ref().and_then(|machine| machine.spec.bootstrap.config_ref.as_ref());
        let is_kubeadms = |api_group: &str, kind: &str| {
            [(group::CONTROL_PLANE, "KubeadmControlPlane"), (group::BOOTSTRAP, "KubeadmConfig")]
                .contains(&(api_group, kind))
        };
        let source = plane.or(config).filter(|it| role == Role::ControlPlane && is_kubeadms(&it.api_group, &it.kind));
        let Some(source) = source else { return Ok(Self::Unset) };
        let found = contract::find(&pass.ignoring_status(), source).await?;
        let has = |path: &str| found.as_ref().is_some_and(|found| found.object.field::<i64>(path).is_some());
        let has_validity = |spec| has(&format!("{spec}.clusterConfiguration.certificateValidityPeriodDays"));
        Ok(if has("spec.rollout.before.certificatesExpiryDays") {
            Self::Rollout
        } else if has_validity("spec.kubeadmConfigSpec") || has_validity("spec") {
            Self::Fixed
        } else {
            Self::Unset
        })
    }

    /// How long a new machine's certificates last, unless that is left to kubeadm.
    pub(super) fn days(self) -> Option<u32> {
        (self == Self::Unset).then_some(LONG_DAYS)
    }
}

#[derive(Debug, PartialEq)]
enum Care {
    None,
    /// The certificates get this many days.
    Renew(u32),
    /// It will expire. The text says why, and what to do.
    Warn(&'static str),
}

fn plan(certificate: &Certificate, is_kubelets: bool, policy: Policy, now: Timestamp) -> Care {
    let left = certificate.expires.duration_since(now);
    let life = certificate.expires.duration_since(certificate.begins);
    let as_long_again = Care::Renew(u32::try_from(life.as_hours() / 24).unwrap_or_default().max(1));
    match policy {
        _ if certificate.is_ca => Care::Warn("A CA cannot be renewed in place: make a new cluster"),
        // The kubelet has had its turn by nine tenths, and cannot take it afterwards.
        _ if is_kubelets && left < life / 20 => as_long_again,
        _ if is_kubelets => Care::None,
        Policy::Unset if left < days(RENEW_BELOW_DAYS) => Care::Renew(LONG_DAYS),
        // No Machine can be replaced while the API is down. The date on record stays, so this one still is.
        Policy::Rollout if !left.is_positive() => as_long_again,
        Policy::Unset | Policy::Rollout => Care::None,
        Policy::Fixed => Care::Warn(
            "certificateValidityPeriodDays is set, so capdock does not renew it. Set \
             spec.rollout.before.certificatesExpiryDays on the KubeadmControlPlane, or remove the validity",
        ),
    }
}

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(count * 24)
}

/// Renews what is due, and reports what will expire all the same.
pub(super) async fn keep(
    backend: &dyn Backend,
    pass: &Pass,
    parents: &Parents,
    spec: &MachineSpec,
    conditions: &mut Conditions,
) -> Result<()> {
    let Some(files) = ask(pass, "read the certificates", backend.read_certificates(pass, spec)).await? else {
        return Ok(());
    };
    let (policy, now) = (Policy::read(pass, parents, spec.role).await?, pass.now());
    let (mut renewals, mut troubles) = (Vec::new(), Vec::new());
    for (file, certificate) in files.iter().filter_map(|file| Some((file, file.certificate()?))) {
        let advice = match plan(&certificate, file.is_kubelets, policy, now) {
            Care::None => continue,
            Care::Warn(advice) => advice,
            Care::Renew(days) => match extend(pass, &spec.id.cluster, &certificate, days).await? {
                Some(pem) => {
                    renewals.push(file.renewal(&pem));
                    continue;
                }
                None => "No Secret of the cluster has the key of its CA: restore that, or renew it yourself",
            },
        };
        troubles.extend(trouble(file, &certificate, advice, now).map(|condition| (certificate.expires, condition)));
    }
    if !renewals.is_empty() {
        ask(pass, "renew the certificates", backend.renew_certificates(pass, spec, &renewals)).await?;
        let paths: Vec<_> = renewals.iter().map(|renewal| renewal.file.path.as_str()).collect();
        pass.note("CertificatesRenewed", format!("Renewed {}", paths.join(", ")));
    }
    match troubles.into_iter().min_by_key(|(expires, _)| *expires) {
        Some((_, first)) => {
            pass.warn("CertificatesNotRenewed", &first.message);
            conditions.set(first);
        }
        None => conditions.remove(CERTIFICATES_VALID),
    }
    Ok(())
}

/// `None` if none of the cluster's CAs has signed it.
async fn extend(pass: &Pass, cluster: &str, certificate: &Certificate, days: u32) -> Result<Option<String>> {
    for ending in AUTHORITIES {
        let Some(secret) = pass.get::<Secret>(&format!("{cluster}-{ending}")).await? else { continue };
        let pem = |key| String::from_utf8_lossy(secrets::value(&secret, key).unwrap_or_default());
        if let Ok(ca) = Authority::from_pem(&pem("tls.crt"), &pem("tls.key"))
            && let Some(extended) = ca.extend(certificate, days).map_err(Error::other)?
        {
            return Ok(Some(extended));
        }
    }
    Ok(None)
}

fn trouble(file: &CertificateFile, certificate: &Certificate, advice: &str, now: Timestamp) -> Option<Condition> {
    let (path, expires) = (&file.path, certificate.expires);
    let (reason, verb) = if expires <= now { (EXPIRED, "expired") } else { (EXPIRING, "expires") };
    let condition = Condition::no(CERTIFICATES_VALID, reason).because(format!("{path} {verb} at {expires}. {advice}"));
    (expires.duration_since(now) < days(WARN_BELOW_DAYS)).then_some(condition)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::{KeyAlgorithm, Sensitive};

    fn ca_and_leaf() -> [Certificate; 2] {
        let ca = Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 365).unwrap();
        [ca.cert(), &ca.issue_client("me", None, 365).unwrap().cert].map(|pem| Certificate::from_pem(pem).unwrap())
    }

    #[test]
    fn certificates_are_renewed_early_unless_the_user_or_the_kubelet_sees_to_them() {
        let [ca, leaf] = ca_and_leaf();
        let cases = [
            ("new", false, Policy::Unset, 0, Care::None),
            ("in its second month", false, Policy::Unset, 40, Care::Renew(LONG_DAYS)),
            ("expired", false, Policy::Unset, 900, Care::Renew(LONG_DAYS)),
            ("about to be rolled out", false, Policy::Rollout, 364, Care::None),
            ("too late for a rollout", false, Policy::Rollout, 366, Care::Renew(365)),
            ("the kubelet's turn", true, Policy::Unset, 328, Care::None),
            ("the kubelet has missed it", true, Policy::Fixed, 350, Care::Renew(365)),
        ];
        for (case, is_kubelets, policy, age, expected) in cases {
            assert_eq!(plan(&leaf, is_kubelets, policy, Timestamp::now() + days(age)), expected, "{case}");
        }
        for (certificate, policy) in [(&leaf, Policy::Fixed), (&ca, Policy::Unset)] {
            assert!(matches!(plan(certificate, false, policy, Timestamp::now() + days(366)), Care::Warn(_)));
        }
    }

    #[test]
    fn what_is_not_renewed_is_reported_from_a_month_before() {
        let ([_, leaf], text) = (ca_and_leaf(), Sensitive::default());
        let file = CertificateFile { path: "a.crt".into(), text, is_kubelets: false };
        let reason = |age| trouble(&file, &leaf, "", Timestamp::now() + days(age)).map(|condition| condition.reason);
        assert_eq!([300, 340, 366].map(reason), [None, Some(EXPIRING.to_owned()), Some(EXPIRED.to_owned())]);
    }
}
