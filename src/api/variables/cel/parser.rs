//! CEL's grammar.

use super::lexer::{self, Token};
use super::syntax::{Access, Expr, INDEX, Item, Loop, LoopKind, OPTIONAL_INDEX};
use super::value::Value;
use super::{is_reserved, signatures};

/// What the API allows at the top of a schema.
const MAX_LENGTH: usize = 4096;
/// As in Kubernetes. Everything that walks an expression recurses.
const MAX_DEPTH: usize = 250;
/// From those that bind least.
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

type Result<T> = std::result::Result<T, String>;

pub(super) fn parse(source: &str) -> Result<Expr> {
    if source.chars().count() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} characters"));
    }
    let tokens = lexer::tokens(source).map_err(|(at, fault)| locate(source, at, fault))?;
    let mut parser = Parser { source, tokens, next: 0, depth: 0 };
    let expression = parser.expression()?;
    match parser.peek(0) {
        Token::End if expression.depth() > MAX_DEPTH => Err(too_deep()),
        Token::End => Ok(expression),
        _ => Err(parser.fault("an operator is expected")),
    }
}

fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} levels deep")
}

fn locate(source: &str, offset: usize, fault: &str) -> String {
    let mut lines = source.get(..offset).unwrap_or(source).split('\n');
    format!("at {}:{}: {fault}", lines.clone().count(), lines.next_back().map_or(0, |line| line.chars().count()) + 1)
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.next + ahead).map_or(Token::End, |(_, token)| token.clone())
    }

    fn fault(&self, fault: &str) -> String {
        locate(self.source, self.tokens.get(self.next).map_or(self.source.len(), |(at, _)| *at), fault)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_next = matches!(self.peek(0), Token::Symbol(next) if next == symbol);
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.fault(&format!("{symbol} is expected"))) }
    }

    fn expression(&mut self) -> Result<Expr> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut expression = self.binary(0)?;
        if self.eat("?") {
            let yes = self.binary(0)?;
            self.expect(":")?;
            expression = Expr::Conditional(Box::new([expression, yes, self.expression()?]));
        }
        self.depth -= 1;
        Ok(expression)
    }

    fn binary(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            left = match (operator, left) {
                ("||" | "&&", Expr::Logic { decisive, mut terms }) if decisive == (operator == "||") => {
                    terms.push(right);
                    Expr::Logic { decisive, terms }
                }
                ("||" | "&&", left) => Expr::Logic { decisive: operator == "||", terms: vec![left, right] },
                (_, left) => Expr::Call { name: format!("_{operator}_"), arguments: vec![left, right] },
            };
        }
        Ok(left)
    }

    /// Two of a kind cancel each other. A single `-` before a number is part of it.
    fn unary(&mut self) -> Result<Expr> {
        let is_signed = matches!(self.peek(1), Token::Digits(_) | Token::Literal(Value::Double(_)));
        let operator = match self.peek(0) {
            Token::Symbol("!") => "!",
            Token::Symbol("-") if !is_signed => "-",
            _ => return self.member(),
        };
        let count = std::iter::from_fn(|| self.eat(operator).then_some(())).count();
        let operand = self.member()?;
        Ok(if count % 2 == 1 { Expr::Call { name: format!("{operator}_"), arguments: vec![operand] } } else { operand })
    }

    fn member(&mut self) -> Result<Expr> {
        let mut of = self.primary()?;
        loop {
            if self.eat("[") {
                let name = if self.eat("?") { OPTIONAL_INDEX } else { INDEX };
                of = Expr::Call { name: name.to_owned(), arguments: vec![of, self.expression()?] };
                self.expect("]")?;
            } else if self.eat(".") {
                let access = if self.eat("?") { Access::Optional } else { Access::Plain };
                let (Token::Word(name) | Token::Quoted(name)) = self.peek(0) else {
                    return Err(self.fault("a name is expected"));
                };
                self.next += 1;
                of = match access == Access::Plain && self.eat("(") {
                    true => method(of, name, self.arguments()?)?,
                    false => Expr::Field { of: of.into(), name: name.to_owned(), access },
                };
            } else {
                return Ok(of);
            }
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let sign: i8 = if self.eat("-") { -1 } else { 1 };
        let token = self.peek(0);
        self.next += 1;
        Ok(match token {
            Token::Digits(digits) if let Ok(number) = (i128::from(sign) * i128::from(digits)).try_into() => {
                Expr::Literal(Value::Int(number))
            }
            Token::Literal(Value::Double(number)) => Expr::Literal(Value::Double(f64::from(sign) * number)),
            Token::Literal(value) if sign > 0 => Expr::Literal(value),
            Token::Word(name) if sign > 0 && !is_reserved(name) => self.named(name)?,
            Token::Symbol("(") if sign > 0 => self.expression().and_then(|inner| self.expect(")").map(|()| inner))?,
            Token::Symbol("[") if sign > 0 => Expr::List(self.sequence("]", Self::item)?),
            Token::Symbol("{") if sign > 0 => Expr::Map(self.sequence("}", Self::entry)?),
            other => {
                self.next -= 1;
                let is_number = matches!(other, Token::Digits(_));
                return Err(self.fault(if is_number {
                    "the number does not fit its type"
                } else {
                    "a value is expected"
                }));
            }
        })
    }

    fn named(&mut self, name: &str) -> Result<Expr> {
        if !self.eat("(") {
            return Ok(Expr::Name(name.to_owned()));
        }
        let mut arguments = self.arguments()?;
        if name != "has" {
            return Ok(Expr::Call { name: name.to_owned(), arguments });
        }
        match arguments.pop() {
            Some(Expr::Field { of, name, access: Access::Plain }) if arguments.is_empty() => {
                Ok(Expr::Field { of, name, access: Access::Presence })
            }
            _ => Err("has takes one field, as in has(self.a)".into()),
        }
    }

    fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.sequence(")", Self::expression)
    }

    fn item(&mut self) -> Result<Item> {
        Ok(Item { is_optional: self.eat("?"), value: self.expression()? })
    }

    fn entry(&mut self) -> Result<(Expr, Item)> {
        let Item { value: key, is_optional } = self.item()?;
        self.expect(":")?;
        Ok((key, Item { value: self.expression()?, is_optional }))
    }

    fn sequence<T>(&mut self, end: &str, one: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while !self.eat(end) {
            all.push(one(self)?);
            if !self.eat(",") {
                return self.expect(end).map(|()| all);
            }
        }
        Ok(all)
    }
}

fn method(receiver: Expr, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
    if let Expr::Name(space) = &receiver
        && let name = format!("{space}.{name}")
        && signatures::exists(&name)
    {
        return Ok(Expr::Call { name, arguments });
    }
    let Some((kind, variables)) = loop_kind(name, arguments.len()) else {
        arguments.insert(0, receiver);
        return Ok(Expr::Call { name: format!(".{name}"), arguments });
    };
    let mut names = Vec::new();
    for variable in arguments.drain(..variables) {
        match variable {
            Expr::Name(variable) if !names.contains(&variable) => names.push(variable),
            _ => return Err(format!("each variable of {name} must be a plain name of its own")),
        }
    }
    let body = arguments.pop().ok_or_else(|| format!("{name} needs an expression"))?;
    Ok(Expr::Loop(Box::new(Loop { kind, range: receiver, names, filter: arguments.pop(), body })))
}

/// With how many of the arguments name its variables.
fn loop_kind(name: &str, arguments: usize) -> Option<(LoopKind, usize)> {
    Some(match (name, arguments) {
        ("all", 2 | 3) => (LoopKind::All, arguments - 1),
        ("exists", 2 | 3) => (LoopKind::Exists, arguments - 1),
        ("exists_one" | "existsOne", 2 | 3) => (LoopKind::ExistsOne, arguments - 1),
        ("filter", 2) => (LoopKind::Filter, 1),
        ("map", 2 | 3) => (LoopKind::List, 1),
        ("transformList", 3 | 4) => (LoopKind::List, 2),
        ("transformMap", 3 | 4) => (LoopKind::TransformMap, 2),
        ("transformMapEntry", 3 | 4) => (LoopKind::TransformMapEntry, 2),
        ("sortBy", 2) => (LoopKind::SortBy, 1),
        ("optMap", 2) => (LoopKind::OptMap, 1),
        ("optFlatMap", 2) => (LoopKind::OptFlatMap, 1),
        _ => return None,
    })
}
