//! A machine's certificates, as the files that hold them.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::pki::{Certificate, Sensitive};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";
const IN_KUBECONFIG: &str = "client-certificate-data: ";

/// PEM, or a kubeconfig as kubeadm writes it. Either may also hold a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CertificateFile {
    pub(crate) path: String,
    pub(crate) text: Sensitive,
    /// The kubelet renews this one by itself, for as long as it has not expired.
    pub(crate) is_kubelets: bool,
}

/// A file's new text. It is written only if the file still has the old.
pub(crate) struct Renewal {
    pub(crate) file: CertificateFile,
    pub(crate) text: Sensitive,
}

impl CertificateFile {
    /// The first in the file.
    pub(crate) fn certificate(&self) -> Option<Certificate> {
        let text = self.text.expose();
        match embedded(text) {
            Some(at) => Certificate::from_pem(str::from_utf8(&BASE64_STANDARD.decode(&text[at]).ok()?).ok()?).ok(),
            None => Certificate::from_pem(&text[first(text)?]).ok(),
        }
    }

    /// Puts `pem` in the place of [`Self::certificate`], and leaves all else as it is.
    pub(crate) fn renewal(&self, pem: &str) -> Renewal {
        let mut text = self.text.expose().to_owned();
        if let Some(at) = embedded(&text) {
            text.replace_range(at, &BASE64_STANDARD.encode(pem));
        } else if let Some(at) = first(&text) {
            text.replace_range(at, pem.trim_end());
        }
        Renewal { file: self.clone(), text: Sensitive::new(text) }
    }
}

fn embedded(text: &str) -> Option<Range<usize>> {
    let start = text.find(IN_KUBECONFIG)? + IN_KUBECONFIG.len();
    Some(start..start + text[start..].lines().next()?.len())
}

fn first(text: &str) -> Option<Range<usize>> {
    let start = text.find(BEGIN)?;
    Some(start..start + text[start..].find(END)? + END.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::{Authority, KeyAlgorithm};

    #[test]
    fn a_renewal_changes_the_certificate_and_nothing_else() {
        let ca = Authority::generate("ca", KeyAlgorithm::EcdsaP256, 9).unwrap();
        let [old, new] = [1, 2].map(|days| ca.issue_client("me", None, days).unwrap());
        let key = old.key.expose();
        let with_key_and_chain = |cert: &str| format!("{key}{cert}{}", ca.cert());
        let kubeconfig = |cert: &str| format!("user:\n  {IN_KUBECONFIG}{}\n  other: a\n", BASE64_STANDARD.encode(cert));

        let layouts: [&dyn Fn(&str) -> String; 2] = [&with_key_and_chain, &kubeconfig];
        for layout in layouts {
            let file =
                CertificateFile { path: "a".into(), text: Sensitive::new(layout(&old.cert)), is_kubelets: false };
            assert_eq!(file.certificate().unwrap().expires, Certificate::from_pem(&old.cert).unwrap().expires);
            assert_eq!(file.renewal(&new.cert).text.expose(), layout(&new.cert));
        }
    }
}
