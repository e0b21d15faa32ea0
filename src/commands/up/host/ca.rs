//! Reading `--ca-cert`.

use pem::{EncodeConfig, LineEnding, Pem};

use crate::pki::Certificate;

const TAG: &str = "CERTIFICATE";

/// The PEM of each certificate in a file of PEM or DER. A key beside them stays here.
pub(crate) fn read(path: &str) -> Result<Vec<String>, String> {
    let content = std::fs::read(path).map_err(|error| format!("cannot read it: {error}"))?;
    certificates_in(content).ok_or_else(|| "it holds no certificate in PEM or DER, or a damaged one".into())
}

fn certificates_in(content: Vec<u8>) -> Option<Vec<String>> {
    let mut blocks = match Certificate::from_der(&content) {
        Ok(_) => vec![Pem::new(TAG, content)],
        Err(_) => pem::parse_many(content).ok()?,
    };
    blocks.retain(|block| block.tag() == TAG);
    let encode = |block: &Pem| {
        Certificate::from_der(block.contents()).ok()?;
        Some(pem::encode_config(block, EncodeConfig::new().set_line_ending(LineEnding::LF)))
    };
    blocks.iter().map(encode).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_certificates_however_it_was_saved_and_never_a_key() {
        let made = rcgen::generate_simple_self_signed(["ca.example".to_owned()]).unwrap();
        let (cert, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let from_windows = format!("\u{feff}{cert}# Ours.\n{key}").replace('\n', "\r\n");

        assert_eq!(certificates_in(from_windows.into()), Some(vec![cert.clone()]));
        assert_eq!(certificates_in(made.cert.der().to_vec()), Some(vec![cert.clone()]));
        assert_eq!(certificates_in(cert.repeat(2).into()).unwrap().len(), 2);
        assert_eq!(certificates_in(key.into()), None);
        assert_eq!(certificates_in(cert.replacen("MI", "AA", 1).into()), None);
    }
}
