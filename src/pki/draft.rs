//! A certificate as its encoded fields, so that one can take a field from another byte for byte.
//!
//! rcgen writes names anew, and cannot say an attribute twice, several in one part, or every string type. An issuer
//! that differs from its CA's subject by one byte does not chain.

use rcgen::{KeyPair, SigningKey};
use x509_parser::asn1_rs::{Any, BitString, FromDer, Sequence, ToDer};

use super::{Certificate, Error};

const ALGORITHM: usize = 2;
const ISSUER: usize = 3;
/// The public key and the extensions follow it.
const SUBJECT: usize = 5;
/// How the field for the version begins. A certificate of version 1 has none.
const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;
/// The encoded identifier of that extension, 2.5.29.17.
const ALTERNATIVE_NAMES: [u8; 5] = [6, 3, 0x55, 29, 17];

/// The fields that are signed, in the order of version 3.
pub(super) struct Draft(Vec<Vec<u8>>);

impl Draft {
    pub(super) fn of(certificate: &[u8]) -> Result<Self, Error> {
        let fields = members(certificate).and_then(|parts| members(parts.first()?));
        let fields = fields.filter(|it| it.len() > SUBJECT && it[0].starts_with(&[VERSION_TAG]));
        fields.map(Self).ok_or(Error::UnreadableCertificate)
    }

    /// Takes the other's subject, public key and extensions.
    pub(super) fn for_subject_of(mut self, other: &Self) -> Self {
        self.0.truncate(SUBJECT);
        self.0.extend_from_slice(&other.0[SUBJECT..]);
        self
    }

    /// Takes the other's alternative names, and its serial number and algorithm.
    pub(super) fn with_names_of(mut self, other: &Self) -> Result<Self, Error> {
        let extensions = |draft: &Self| members(Any::from_der(draft.0.last()?).ok()?.1.data);
        let is_names =
            |extension: &Vec<u8>| members(extension).is_some_and(|it| it.starts_with(&[ALTERNATIVE_NAMES.into()]));
        let (mut own, others) = extensions(&self).zip(extensions(other)).ok_or(Error::UnreadableCertificate)?;
        own.retain(|extension| !is_names(extension));
        own.extend(others.into_iter().filter(is_names));
        let mut field = sequence(&[sequence(&own)?])?;
        field[0] = EXTENSIONS_TAG;
        self.0.pop();
        self.0.push(field);
        self.0[..=ALGORITHM].clone_from_slice(&other.0[..=ALGORITHM]);
        Ok(self)
    }

    /// The certificate as PEM. `key` is that of `ca`, and the one with which rcgen signed the draft.
    pub(super) fn sign(mut self, ca: &Certificate, key: &KeyPair) -> Result<String, Error> {
        self.0[ISSUER].clone_from(&ca.subject);
        let signed = sequence(&self.0)?;
        let signature = BitString::new(0, &key.sign(&signed)?).to_der_vec()?;
        let certificate = sequence(&[signed, self.0.swap_remove(ALGORITHM), signature])?;
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate), layout))
    }
}

fn members(sequence: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut unread, mut members) = (Any::from_der(sequence).ok()?.1.data, Vec::new());
    while !unread.is_empty() {
        let rest = Any::from_der(unread).ok()?.0;
        members.push(unread[..unread.len() - rest.len()].to_vec());
        unread = rest;
    }
    Some(members)
}

fn sequence(members: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
    Ok(Sequence::new(members.concat().into()).to_der_vec()?)
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P521_SHA512, PKCS_ED25519, PKCS_RSA_SHA256};

    use super::*;
    use crate::pki::{Authority, KeyAlgorithm, tls};

    const UTF8: u8 = 12;
    const T61: u8 = 20;
    const IA5: u8 = 22;
    const BMP: u8 = 30;
    const DC: &[u8] = &[9, 146, 38, 137, 147, 242, 44, 100, 1, 25];
    const OU: &[u8] = &[85, 4, 11];
    const CN: &[u8] = &[85, 4, 3];

    fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
        [&[tag, content.len().try_into().unwrap()], content].concat()
    }

    fn part(attributes: &[(&[u8], u8, &[u8])]) -> Vec<u8> {
        let attribute = |&(oid, type_, text): &(&[u8], u8, &[u8])| sequence(&[tagged(6, oid), tagged(type_, text)]);
        tagged(0x31, &attributes.iter().flat_map(|it| attribute(it).unwrap()).collect::<Vec<_>>())
    }

    /// It has no key identifier.
    fn self_signed(subject: Vec<u8>, key: &KeyPair) -> String {
        let plain = CertificateParams::default().self_signed(key).unwrap();
        let mut draft = Draft::of(plain.der()).unwrap();
        draft.0[SUBJECT].clone_from(&subject);
        draft.sign(&Certificate { subject, ..Certificate::from_der(plain.der()).unwrap() }, key).unwrap()
    }

    #[tokio::test]
    async fn what_a_ca_issues_chains_to_it_whatever_its_subject_and_key() {
        let name = part(&[(CN, UTF8, b"lab")]);
        let cases = [
            (
                "two DC",
                vec![part(&[(DC, IA5, b"test")]), part(&[(DC, IA5, b"example")]), name.clone()],
                &PKCS_RSA_SHA256,
            ),
            ("two OU", vec![part(&[(OU, UTF8, b"a")]), name, part(&[(OU, UTF8, b"b")])], &PKCS_ECDSA_P521_SHA512),
            ("several in one part", vec![part(&[(CN, UTF8, b"a"), (OU, UTF8, b"b")])], &PKCS_ED25519),
            (
                "older strings",
                vec![part(&[(OU, T61, b"\xfc")]), part(&[(CN, BMP, b"\x5b\x9f")])],
                &PKCS_ECDSA_P256_SHA256,
            ),
        ];
        let root = Authority::generate("root", KeyAlgorithm::EcdsaP256, 1).unwrap();
        for (case, parts, algorithm) in cases {
            let key = KeyPair::generate_for(algorithm).unwrap();
            let bundle = self_signed(sequence(&parts).unwrap(), &key) + root.cert();
            let ca = Authority::from_pem(&bundle, &key.serialize_pem()).unwrap();

            let server = tls::server(&ca.issue_server("api", &["localhost"], 1).unwrap(), Some(ca.cert())).unwrap();
            let client = tls::client(ca.cert(), Some(&ca.issue_client("me", Some("us"), 1).unwrap())).unwrap();
            assert!(tls::tests::shake_hands(server, client, "localhost").await, "{case}");
        }
    }
}
