//! The words, symbols and literals of an expression.

use std::sync::LazyLock;

use regex::Regex;

use super::value::Value;

/// Longer ones come before their beginnings.
const SYMBOLS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ",", ".", "(", ")", "[", "]",
    "{", "}",
];

#[derive(Clone)]
pub(super) enum Token<'a> {
    Symbol(&'static str),
    Word(&'a str),
    /// The name of a field in backticks.
    Quoted(&'a str),
    /// The least integer fits only once it has its sign.
    Digits(u64),
    Literal(Value),
    End,
}

type Result<T> = std::result::Result<T, &'static str>;

/// Each token with its offset, or a fault with its own.
pub(super) fn tokens(source: &str) -> std::result::Result<Vec<(usize, Token<'_>)>, (usize, &'static str)> {
    let (mut rest, mut tokens) = (source, Vec::new());
    loop {
        rest = rest.trim_ascii_start();
        let at = source.len() - rest.len();
        if rest.is_empty() {
            tokens.push((at, Token::End));
            return Ok(tokens);
        } else if rest.starts_with("//") {
            rest = rest.trim_start_matches(|c| c != '\n');
        } else {
            tokens.push((at, token(&mut rest).map_err(|fault| (at, fault))?));
        }
    }
}

fn token<'a>(rest: &mut &'a str) -> Result<Token<'a>> {
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        return number(rest);
    }
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| eat(rest, symbol)) {
        return Ok(Token::Symbol(symbol));
    }
    if eat(rest, "`") {
        let name = take_while(rest, |c| c.is_ascii_alphanumeric() || "_.-/ ".contains(c));
        return if !name.is_empty() && eat(rest, "`") { Ok(Token::Quoted(name)) } else { Err("a ` is not closed") };
    }
    let word = take_while(rest, |c| c.is_ascii_alphanumeric() || c == '_');
    let prefix = word.to_ascii_lowercase();
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br"].contains(&&*prefix) {
        return text(rest, prefix.contains('r'), prefix.contains('b')).map(Token::Literal);
    }
    Ok(match word {
        "" => return Err("this character has no meaning"),
        "true" | "false" => Token::Literal(Value::Bool(word == "true")),
        "null" => Token::Literal(Value::Null),
        "in" => Token::Symbol("in"),
        _ => Token::Word(word),
    })
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn number<'a>(rest: &mut &str) -> Result<Token<'a>> {
    const OUT_OF_RANGE: &str = "the number does not fit its type";
    static DOUBLE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new("^(?:[0-9]*[.][0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)").ok());

    if let Some(found) = DOUBLE.as_ref().and_then(|double| double.find(rest)) {
        let number = found.as_str().parse::<f64>().ok().filter(|number| number.is_finite());
        *rest = rest.split_at(found.end()).1;
        return Ok(Token::Literal(Value::Double(number.ok_or(OUT_OF_RANGE)?)));
    }
    let radix = if eat(rest, "0x") { 16 } else { 10 };
    let number = u64::from_str_radix(take_while(rest, |c| c.is_digit(radix)), radix).map_err(|_| OUT_OF_RANGE)?;
    Ok(if eat(rest, "u") || eat(rest, "U") { Token::Literal(Value::Uint(number)) } else { Token::Digits(number) })
}

fn text(rest: &mut &str, is_raw: bool, is_bytes: bool) -> Result<Value> {
    const UNCLOSED: &str = "a quote is not closed";
    let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| eat(rest, quote)).ok_or(UNCLOSED)?;
    let mut bytes = Vec::new();
    while !eat(rest, quote) {
        let mut c = next(rest).ok_or(UNCLOSED)?;
        match c {
            '\r' | '\n' if quote.len() == 1 => return Err(UNCLOSED),
            '\r' => {
                eat(rest, "\n");
                c = '\n';
            }
            '\\' if !is_raw => {
                c = escape(rest, is_bytes).ok_or("a \\ starts no escape. Write \\\\ for the character itself")?;
                if let (true, Ok(byte)) = (is_bytes, u8::try_from(c)) {
                    bytes.push(byte);
                    continue;
                }
            }
            _ => {}
        }
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
    }
    Ok(if is_bytes { Value::Bytes(bytes.into()) } else { Value::text(String::from_utf8_lossy(&bytes)) })
}

fn next(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let next = chars.next();
    *rest = chars.as_str();
    next
}

fn escape(rest: &mut &str, is_bytes: bool) -> Option<char> {
    let (radix, length) = match rest.starts_with(['0', '1', '2', '3']) {
        true => (8, 3),
        false => match next(rest)? {
            'x' | 'X' => (16, 2),
            'u' if !is_bytes => (16, 4),
            'U' if !is_bytes => (16, 8),
            c @ ('\\' | '?' | '"' | '\'' | '`') => return Some(c),
            c => return ('\x07'..='\r').nth("abtnvfr".find(c)?),
        },
    };
    char::from_u32((0..length).try_fold(0, |code, _| Some(code * radix + next(rest)?.to_digit(radix)?))?)
}
