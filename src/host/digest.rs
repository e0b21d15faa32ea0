//! Fingerprints of values.

/// A short fingerprint, by which a later run tells whether something that it finds is what it would make.
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &json);
    hex::encode(&hash.as_ref()[..12])
}
