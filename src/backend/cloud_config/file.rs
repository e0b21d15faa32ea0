//! An entry of `write_files`.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::{field, scalar};

/// A Secret holds at most 1 MiB, which gzip can inflate a thousandfold.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

pub(crate) struct File {
    pub(crate) path: String,
    /// Decoded.
    pub(crate) content: Vec<u8>,
    /// `user:group`, or a user alone.
    pub(crate) owner: String,
    pub(crate) mode: u32,
    pub(crate) append: bool,
}

impl File {
    pub(super) fn read(entry: Value) -> Result<Self, String> {
        let path: String = field(&entry, "path")?.filter(|path: &String| !path.is_empty()).ok_or("has no path")?;
        let text =
            field(&entry, "content")?.map_or(Some(String::new()), scalar).ok_or("has content that is no text")?;
        let encoding: String = field(&entry, "encoding")?.unwrap_or_default();
        Ok(Self {
            content: decode(text, &encoding).map_err(|problem| format!("({path}) {problem}"))?,
            owner: field(&entry, "owner")?.filter(|owner: &String| !owner.is_empty()).unwrap_or("root:root".into()),
            mode: mode(field(&entry, "permissions")?).ok_or(format!("({path}) has permissions unlike \"0644\""))?,
            append: field(&entry, "append")?.unwrap_or(false),
            path,
        })
    }
}

fn mode(permissions: Option<Value>) -> Option<u32> {
    let mode = match permissions {
        None => 0o644,
        Some(Value::String(digits)) if digits.is_empty() => 0o644,
        Some(Value::String(digits)) => u32::from_str_radix(digits.trim_start_matches("0o"), 8).ok()?,
        Some(number) => number.as_u64()?.try_into().ok()?,
    };
    (mode <= 0o7777).then_some(mode)
}

fn decode(text: String, encoding: &str) -> Result<Vec<u8>, String> {
    match encoding.trim().to_ascii_lowercase().as_str() {
        "" | "text/plain" => Ok(text.into_bytes()),
        "base64" | "b64" => from_base64(&text),
        // YAML can carry gzip's bytes only as base64, whether or not the encoding says so.
        "gzip" | "gz" | "gzip+base64" | "gzip+b64" | "gz+base64" | "gz+b64" => gunzip(&from_base64(&text)?),
        other => Err(format!("has the unknown encoding {other:?}")),
    }
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| "is not base64".to_owned())
}

pub(super) fn gunzip(packed: &[u8]) -> Result<Vec<u8>, String> {
    let mut content = Vec::new();
    match MultiGzDecoder::new(packed).take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut content) {
        Ok(size) if size as u64 <= MAX_UNPACKED_BYTES => Ok(content),
        Ok(_) => Err(format!("unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)),
        Err(error) => Err(format!("is not gzip: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::super::Action;
    use super::super::tests::parse;
    use super::*;

    fn file(fields: &str) -> Result<File, String> {
        let config = parse(&format!("write_files: [{{path: /a, {fields}}}]")).map_err(|error| error.to_string())?;
        let Some(Action::Write(file)) = config.actions.into_iter().next() else { panic!("no file in {fields}") };
        Ok(file)
    }

    #[test]
    fn every_encoding_gives_the_same_content() {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(b"hello").unwrap();
        let packed = BASE64_STANDARD.encode(packer.finish().unwrap());
        let cases = [
            "content: hello".to_owned(),
            "encoding: base64, content: \"aGVs\\nbG8=\\n\"".to_owned(),
            "encoding: b64, content: aGVsbG8=".to_owned(),
            format!("encoding: gzip, content: !!binary {packed}"),
            format!("encoding: gzip+base64, content: {packed}"),
            format!("encoding: gz+b64, content: {packed}"),
        ];
        for fields in cases {
            assert_eq!(file(&fields).unwrap().content, b"hello", "{fields}");
        }
    }

    #[test]
    fn permissions_are_octal_quoted_or_not() {
        for (fields, mode) in [("append: true", 0o644), ("permissions: '0640'", 0o640), ("permissions: 0755", 0o755)] {
            assert_eq!(file(fields).unwrap().mode, mode, "{fields}");
        }
        assert!(file("permissions: 'u+x'").err().unwrap().contains("(/a) has permissions"));
    }
}
