//! The errors of the Kubernetes client in plain words.
//!
//! Its own text is a debug dump for a refusal, hides the cause of a failed connection, and may quote credentials.

use std::error::Error;
use std::io;

use kube::client::AuthError;
use kube::core::Status;
use kube::runtime::{wait, watcher};
use rustls::CertificateError;

type Cause = dyn Error + 'static;

/// Why a request or a watch failed: the server's own words where there are any, or else the deepest cause.
pub(crate) fn explain(error: &Cause) -> String {
    let causes = || std::iter::successors(Some(error), |&cause| cause.source());
    causes().find_map(reworded).or_else(|| causes().last().map(ToString::to_string)).unwrap_or_default()
}

/// Whether [`explain`] must speak for this error and its causes.
pub(crate) fn is_from_client(error: &Cause) -> bool {
    downcast::<kube::Error>(error).is_some() || error.is::<watcher::Error>() || error.is::<wait::Error>()
}

fn reworded(error: &Cause) -> Option<String> {
    if let Some(status) = downcast::<Status>(error) {
        let said = status.message.trim();
        return Some(if said.is_empty() { format!("the server answered {}", status.code) } else { said.to_owned() });
    }
    if let Some(inner) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        return reworded(inner);
    }
    if let Some(failure) = error.downcast_ref::<rustls::Error>() {
        return of_handshake(failure).map(str::to_owned);
    }
    Some(match error.downcast_ref::<AuthError>()? {
        AuthError::AuthExecStart(cause) => format!("cannot run the kubeconfig's credential program: {cause}"),
        AuthError::AuthExecRun { cmd, out } => {
            let said = format!("{cmd} failed ({}): {}", out.status, String::from_utf8_lossy(&out.stderr));
            format!("the kubeconfig's credential program {}", said.trim_end().trim_end_matches(':'))
        }
        AuthError::AuthExecParse(_) => "the kubeconfig's credential program printed no ExecCredential".to_owned(),
        AuthError::ReadTokenFile(cause, path) => format!("cannot read {}: {cause}", path.display()),
        _ => return None,
    })
}

fn of_handshake(failure: &rustls::Error) -> Option<&'static str> {
    use CertificateError::{BadSignature, ExpiredContext, NotValidForNameContext, NotValidYetContext, UnknownIssuer};
    use rustls::Error::{AlertReceived, InconsistentKeys, InvalidCertificate, InvalidMessage};
    Some(match failure {
        InvalidCertificate(UnknownIssuer | BadSignature) => "its certificate is not signed by a trusted authority",
        InvalidCertificate(ExpiredContext { .. }) => "its certificate has expired",
        InvalidCertificate(NotValidYetContext { .. }) => "its certificate is not valid yet",
        InvalidCertificate(NotValidForNameContext { .. }) => "its certificate is for another name",
        InvalidCertificate(_) => "its certificate is not valid",
        InvalidMessage(_) => "it does not speak TLS",
        AlertReceived(_) => "it refused the TLS handshake, perhaps for the client certificate",
        InconsistentKeys(_) => "the client key does not belong to the client certificate",
        _ => return None,
    })
}

/// A cause that is kept in a box shows up as that box.
fn downcast<T: Error + 'static>(error: &Cause) -> Option<&T> {
    error.downcast_ref::<T>().or_else(|| error.downcast_ref::<Box<T>>().map(Box::as_ref))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ExitStatus, Output};

    use super::*;

    #[test]
    fn no_explanation_is_debug_text() {
        let refusal = || kube::Error::Api(Box::new(Status::failure("nodes is forbidden", "Forbidden")));
        let out = Output { status: ExitStatus::from_raw(256), stdout: "hunter2".into(), stderr: "log in\n".into() };
        let untrusted = io::Error::other(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer));
        let cases: [(Box<Cause>, &str); 5] = [
            (Box::new(refusal()), "nodes is forbidden"),
            (Box::new(Box::new(refusal())), "nodes is forbidden"),
            (Box::new(wait::Error::ProbeFailed(watcher::Error::WatchStartFailed(refusal()))), "nodes is forbidden"),
            (
                Box::new(kube::Error::Auth(AuthError::AuthExecRun { cmd: "sso".into(), out: out.into() })),
                "the kubeconfig's credential program sso failed (exit status: 1): log in",
            ),
            (
                Box::new(kube::Error::Service(io::Error::other(untrusted).into())),
                "its certificate is not signed by a trusted authority",
            ),
        ];
        for (error, want) in cases {
            assert!(is_from_client(&*error), "{want}");
            assert_eq!(explain(&*error), want);
        }
    }
}
