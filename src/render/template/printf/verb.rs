//! One value by one verb.

use super::super::rendering::allow_size;
use super::super::strconv;
use super::super::value::{IntType, Value, characters};

#[derive(Clone, Copy, Default)]
pub(super) struct Verb {
    pub(super) letter: char,
    pub(super) plus: bool,
    pub(super) left: bool,
    pub(super) sharp: bool,
    pub(super) space: bool,
    pub(super) zero: bool,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
}

impl Verb {
    pub(super) fn new(letter: char) -> Self {
        Self { letter, ..Self::default() }
    }

    /// `%#v` asks for Go's own syntax.
    fn is_syntax(self) -> bool {
        self.letter == 'v' && self.sharp
    }

    pub(super) fn write(self, value: &Value, out: &mut Vec<u8>) {
        let written = match value {
            _ if self.letter == 'T' => Self { letter: 's', ..self }.string(value.type_name().as_bytes()),
            Value::Nil => (self.letter == 'v').then(|| self.padded(b"<nil>")),
            Value::Bool(flag) => matches!(self.letter, 'v' | 't').then(|| self.padded(flag.to_string().as_bytes())),
            Value::Int(number, kind) => self.integer(*number, matches!(kind, IntType::Uint8 | IntType::Uint64)),
            Value::Float(number) => self.float(*number),
            Value::String(text) => self.string(text),
            Value::Version(version) => self.string(version.to_string().as_bytes()),
            Value::Time(time) => self.string(time.to_string().as_bytes()),
            Value::List(list) if list.is_nil && self.is_syntax() => Some(format!("{}(nil)", value.type_name()).into()),
            Value::List(list) => return self.items(value, list.items.borrow().iter().map(|item| (None, item)), out),
            Value::Map(map) => {
                return self.items(
                    value,
                    map.entries.borrow().iter().map(|(key, it)| (Some(key.clone().into()), it)),
                    out,
                );
            }
        };
        let complaint = || [format!("%!{}(", self.letter).as_bytes(), &self.described(value), b")"].concat();
        out.extend(written.unwrap_or_else(complaint));
    }

    /// As in `int=3`.
    pub(super) fn described(self, value: &Value) -> Vec<u8> {
        let mut out = value.type_name().into_bytes();
        if !value.is_nil() {
            out.push(b'=');
            Self { letter: 'v', sharp: false, ..self }.write(value, &mut out);
        }
        out
    }

    fn items<'a>(self, whole: &Value, items: impl Iterator<Item = (Option<Value>, &'a Value)>, out: &mut Vec<u8>) {
        let (open, separator, close, nil) = match whole {
            _ if self.is_syntax() => (whole.type_name() + "{", ", ", b'}', "interface {}(nil)"),
            Value::Map(_) => ("map[".into(), " ", b']', "<nil>"),
            _ => ("[".into(), " ", b']', "<nil>"),
        };
        out.extend(open.bytes());
        for (index, (key, item)) in items.enumerate() {
            // Each item is padded to the width. Whoever gets this much refuses it.
            if allow_size(out.len()).is_err() {
                return;
            }
            out.extend(if index > 0 { separator } else { "" }.bytes());
            if let Some(key) = key {
                self.write(&key, out);
                out.push(b':');
            }
            if item.is_nil() { out.extend(nil.bytes()) } else { self.write(item, out) }
        }
        out.push(close);
    }

    fn padded(self, text: &[u8]) -> Vec<u8> {
        if self.width == 0 {
            return text.to_vec();
        }
        let filler = if self.zero && !self.left { b'0' } else { b' ' };
        let padding = vec![filler; self.width.saturating_sub(characters(text).count())];
        if self.left { [text, &padding].concat() } else { [&padding, text].concat() }
    }

    fn string(self, text: &[u8]) -> Option<Vec<u8>> {
        let is_hex = matches!(self.letter, 'x' | 'X');
        let bytes_of = |count| characters(text).take(count).map(|unit| unit.map_or(1, char::len_utf8)).sum();
        let length = self.precision.map_or(text.len(), |count| if is_hex { count } else { bytes_of(count) });
        let text = text.get(..length).unwrap_or(text);
        let fits_backquotes =
            || characters(text).all(|unit| unit.is_ok_and(|c| c != '`' && (c == '\t' || !c.is_control())));
        Some(match self.letter {
            'v' if self.sharp => self.padded(strconv::quote(text, '"', false).as_bytes()),
            'v' | 's' => self.padded(text),
            'q' if self.sharp && fits_backquotes() => self.padded(&[b"`", text, b"`"].concat()),
            'q' => self.padded(strconv::quote(text, '"', self.plus).as_bytes()),
            'x' | 'X' => {
                let prefix = |index| if self.sharp && (self.space || index == 0) { "0x" } else { "" };
                let bytes: Vec<_> =
                    text.iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", prefix(at))).collect();
                self.padded(self.cased(bytes.join(if self.space { " " } else { "" })).as_bytes())
            }
            _ => return None,
        })
    }

    fn cased(self, text: String) -> String {
        if matches!(self.letter, 'E' | 'G' | 'X') { text.to_uppercase() } else { text }
    }

    fn sign(self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.plus && self.letter != 'v', "+"), (self.space, " ")];
        signs.into_iter().find(|(applies, _)| *applies).map_or("", |(_, sign)| sign)
    }

    /// Zeros go between the sign and the digits.
    fn signed(self, sign: &str, prefix: &str, digits: &str, least_digits: Option<usize>) -> Vec<u8> {
        let filled = if self.zero && !self.left { self.width.saturating_sub(sign.len()) } else { 0 };
        let zeros = "0".repeat(least_digits.unwrap_or(filled).saturating_sub(digits.len()));
        let prefix = if prefix == "0" && (!zeros.is_empty() || digits.starts_with('0')) { "" } else { prefix };
        Self { zero: false, ..self }.padded(self.cased(format!("{sign}{prefix}{zeros}{digits}")).as_bytes())
    }

    fn integer(self, number: i64, is_unsigned: bool) -> Option<Vec<u8>> {
        let magnitude = number.unsigned_abs();
        let c = u32::try_from(number).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let (prefix, digits) = match self.letter {
            'v' if self.sharp && is_unsigned => ("0x", format!("{magnitude:x}")),
            'v' | 'd' => ("", magnitude.to_string()),
            'b' => ("0b", format!("{magnitude:b}")),
            'o' => ("0", format!("{magnitude:o}")),
            'O' => ("0o", format!("{magnitude:o}")),
            'x' | 'X' => ("0x", format!("{magnitude:x}")),
            'c' => return Some(self.padded(c.as_bytes())),
            'q' => return Some(self.padded(strconv::quote(c.as_bytes(), '\'', self.plus).as_bytes())),
            'U' => {
                let shown =
                    if self.sharp && c.starts_with(strconv::is_printable) { format!(" '{c}'") } else { "".into() };
                return Some(Self { zero: false, ..self }.padded(format!("U+{number:04X}{shown}").as_bytes()));
            }
            _ => return None,
        };
        let prefix = if self.sharp || self.letter == 'O' { prefix } else { "" };
        let digits = if number == 0 && self.precision == Some(0) { "" } else { &digits };
        Some(self.signed(self.sign(number < 0), prefix, digits, self.precision))
    }

    fn float(self, number: f64) -> Option<Vec<u8>> {
        let (letter, magnitude) = (self.letter.to_ascii_lowercase(), number.abs());
        if !"vbeEfFgGxX".contains(self.letter) {
            return None;
        }
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let (sign, name) =
                if number.is_nan() { (sign, "NaN") } else { (if sign.is_empty() { "+" } else { sign }, "Inf") };
            return Some(Self { zero: false, ..self }.padded(format!("{sign}{name}").as_bytes()));
        }
        let digits = match letter {
            'b' | 'x' => strconv::binary_float(magnitude, letter),
            'e' | 'f' => strconv::float(magnitude, letter, self.precision.or(Some(6))),
            _ => strconv::float(magnitude, 'g', self.precision),
        };
        Some(self.signed(sign, "", &digits, None))
    }
}
