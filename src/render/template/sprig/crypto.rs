//! Ciphers, passwords and certificates.
//!
//! A patch runs on every pass. If its result differed each time, Machines would be replaced without end. So what needs
//! real randomness is refused, and the rest gives the same result each time.

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac;
use data_encoding::BASE64;

use super::super::Functions;
use super::super::call::{Call, Outcome, ok};
use super::super::value::Value;
use super::encoding::decode64;

pub(super) const FUNCTIONS: Functions<'_> = &[
    ("encryptAES", |c| ok(encrypt(&c.text()?, &c.text()?).map_err(|_| "the text cannot be encrypted")?)),
    ("decryptAES", |c| ok(decrypt(&c.text()?, &decode64(&c.text()?)?).ok_or("the text cannot be decrypted")?)),
    ("derivePassword", derive_password),
    ("buildCustomCert", custom_certificate),
    ("htpasswd", htpasswd),
    ("genPrivateKey", private_key),
    ("ago bcrypt genCA genCAWithKey", |_| unrepeatable()),
    ("genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey", |_| unrepeatable()),
];

const BLOCK: usize = 16;

fn unrepeatable() -> Outcome {
    Err("its result would differ each time, and so replace Machines without end: pass it in as a variable".into())
}

fn htpasswd(call: &mut Call<'_>) -> Outcome {
    let (user, _password) = (call.string()?, call.text()?);
    if user.contains(':') { ok(format!("invalid username: {user}")) } else { unrepeatable() }
}

fn private_key(call: &mut Call<'_>) -> Outcome {
    match call.string()?.as_str() {
        "" | "rsa" | "dsa" | "ecdsa" | "ed25519" => unrepeatable(),
        other => ok(format!("Unknown type {other}")),
    }
}

fn sign(key: &[u8], text: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text)
}

/// The password itself, cut or filled up with zeros.
fn key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(&AES_256, &password.iter().copied().chain([0; 32]).take(32).collect::<Vec<_>>())
}

/// In CBC mode. The IV is derived from the password and the text.
fn encrypt(password: &[u8], text: &[u8]) -> Result<String, Unspecified> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let iv: [u8; BLOCK] = *sign(password, text).as_ref().first_chunk().ok_or(Unspecified)?;
    let padding = BLOCK - text.len() % BLOCK;
    let mut blocks = [text, &vec![padding as u8; padding]].concat();
    EncryptingKey::cbc(key(password)?)?.less_safe_encrypt(&mut blocks, EncryptionContext::Iv128(iv.into()))?;
    Ok(BASE64.encode(&[iv.as_slice(), &blocks].concat()))
}

fn decrypt(password: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    if sealed.is_empty() {
        return Some(Vec::new());
    }
    let (&iv, blocks) = sealed.split_first_chunk::<BLOCK>()?;
    let mut text = blocks.to_vec();
    DecryptingKey::cbc(key(password).ok()?).ok()?.decrypt(&mut text, DecryptionContext::Iv128(iv.into())).ok()?;
    text.truncate(text.len().checked_sub(usize::from(*text.last()?))?);
    Some(text)
}

/// Takes a certificate and a key, each as PEM in base 64.
fn custom_certificate(call: &mut Call<'_>) -> Outcome {
    let (certificate, key) = (decode64(&call.text()?)?, decode64(&call.text()?)?);
    let is_certificate = |block: pem::Pem| x509_parser::parse_x509_certificate(block.contents()).is_ok();
    if !pem::parse(&certificate).is_ok_and(is_certificate) {
        return Err("the first argument is no certificate".into());
    }
    if !pem::parse(&key).is_ok_and(|block| block.tag().ends_with("PRIVATE KEY")) {
        return Err("the second argument is no private key".into());
    }
    Ok(Value::map([("Cert", certificate), ("Key", key)].map(|(name, text)| (name.as_bytes().into(), text.into()))))
}

/// By the Master Password algorithm.
fn derive_password(call: &mut Call<'_>) -> Outcome {
    const SCOPE: &[u8] = b"com.lyndir.masterpassword";
    /// A template can afford two.
    const STEPS: usize = 100_000;
    let counter = u32::try_from(call.int()?).map_err(|_| "the counter does not fit in 32 bits")?;
    let (strength, password, user, place) = (call.string()?, call.text()?, call.text()?, call.text()?);
    let Some(shapes) = shapes(&strength) else { return ok(format!("cannot find password template {strength}")) };
    call.rendering.step(STEPS)?;

    let scoped = |text: &[u8]| [SCOPE, &(text.len() as u32).to_be_bytes(), text].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2, key.len()).map_err(|error| error.to_string())?;
    scrypt::scrypt(&password, &scoped(&user), &cost, &mut key).map_err(|error| error.to_string())?;
    let seed = sign(&key, &[scoped(&place).as_slice(), &counter.to_be_bytes()].concat());
    let mut choices = seed.as_ref().iter().map(|&byte| usize::from(byte));
    let shape = choices.next().and_then(|choice| shapes.split(',').cycle().nth(choice)).unwrap_or_default();
    ok(shape
        .chars()
        .zip(choices)
        .filter_map(|(class, choice)| letters(class).chars().cycle().nth(choice))
        .collect::<String>())
}

fn shapes(strength: &str) -> Option<&'static str> {
    Some(match strength {
        "maximum" => "anoxxxxxxxxxxxxxxxxx,axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv,CvcvCvcvnoCvcv,CvcvCvcvCvcvno,CvccnoCvcvCvcv,CvccCvcvnoCvcv,CvccCvcvCvcvno,CvcvnoCvccCvcv,\
             CvcvCvccnoCvcv,CvcvCvccCvcvno,CvcvnoCvcvCvcc,CvcvCvcvnoCvcc,CvcvCvcvCvccno,CvccnoCvccCvcv,CvccCvccnoCvcv,\
             CvccCvccCvcvno,CvcvnoCvccCvcc,CvcvCvccnoCvcc,CvcvCvccCvccno,CvccnoCvcvCvcc,CvccCvcvnoCvcc,CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc,CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan,aannaaan,aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn letters(class: char) -> &'static str {
    match class {
        'C' => "BCDFGHJKLMNPQRSTVWXYZ",
        'c' => "bcdfghjklmnpqrstvwxyz",
        'v' => "aeiou",
        'a' => "AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        'n' => "0123456789",
        'o' => "@&%?,=[]_:-+*$#!'^~;()/.",
        _ => "AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
