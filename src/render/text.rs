//! Text as editors and shells save it.

/// Reads UTF-8, and the UTF-16 that Windows PowerShell writes, as kubectl does. The error says what is wrong.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| rest.is_empty()).ok_or_else(|| "it is not valid UTF-16".to_owned())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).map_err(|error| {
            let line = 1 + rest.iter().take(error.utf8_error().valid_up_to()).filter(|&&byte| byte == b'\n').count();
            format!("line {line} is not UTF-8 text")
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_names_the_encoding_and_is_dropped() {
        let marked = "\u{feff}a: é";
        let encodings = [
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in encodings {
            assert_eq!(decode(&bytes).unwrap(), "a: é");
        }
        assert_eq!(decode(b"a: 1\nb: \xe9\n").unwrap_err(), "line 2 is not UTF-8 text");
    }
}
