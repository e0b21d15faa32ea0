//! Parses text, comments and control structures. [`super::pipeline`] parses what is within an action.

use std::collections::BTreeMap;

use super::call::{Function, Outcome};
use super::syntax::{Located, Node, Template};
use super::value::{Text, lossy};

/// How deep control structures and parentheses may nest, counted together.
const MAX_NESTING: usize = 64;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub(super) struct Parser<'a, 'f> {
    text: &'a str,
    pub(super) rest: &'a str,
    pub(super) find: &'f dyn Fn(&str) -> Option<Function>,
    pub(super) variables: Vec<&'a str>,
    is_in_loop: bool,
    nesting: usize,
    defined: BTreeMap<Text, Vec<Node<'a>>>,
}

/// What has ended a run of nodes.
#[derive(PartialEq)]
enum Ending {
    Text,
    End,
    /// The rest of its action is yet to be read.
    Else,
}

pub(super) fn parse<'a>(text: &'a str, find: &dyn Fn(&str) -> Option<Function>) -> Located<Template<'a>> {
    let mut parser = Parser {
        text,
        rest: text,
        find,
        variables: vec!["$"],
        is_in_loop: false,
        nesting: 0,
        defined: BTreeMap::new(),
    };
    match parser.nodes() {
        Ok((body, Ending::Text)) => Ok(Template { text, body, defined: parser.defined }),
        Ok(_) => Err((parser.offset(), "this end or else belongs to no if, range or with".into())),
        Err(cause) => Err((parser.offset(), cause)),
    }
}

impl<'a> Parser<'a, '_> {
    pub(super) fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub(super) fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn skip_space(&mut self) -> bool {
        let before = self.rest.len();
        self.rest = self.rest.trim_start_matches(SPACE);
        self.rest.len() < before
    }

    pub(super) fn word(&mut self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        word
    }

    pub(super) fn is_at_close(&self) -> bool {
        self.rest.starts_with("}}")
            || (self.rest.starts_with("-}}") && self.text.split_at(self.offset()).0.ends_with(SPACE))
    }

    pub(super) fn unexpected<T>(&self) -> Outcome<T> {
        Err(self.rest.chars().next().map_or("an action is not closed".into(), |c| format!("unexpected {c:?}")))
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.nesting == MAX_NESTING {
            return Err(format!("it is nested past the limit of {MAX_NESTING} levels"));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_space();
        let before = self.rest;
        let found = self.word() == keyword;
        if !found {
            self.rest = before;
        }
        found
    }

    fn close(&mut self) -> Outcome<()> {
        self.skip_space();
        if !self.is_at_close() {
            return self.unexpected();
        }
        let trims = self.eat("-");
        self.eat("}}");
        if trims {
            self.skip_space();
        }
        Ok(())
    }

    fn nodes(&mut self) -> Outcome<(Vec<Node<'a>>, Ending)> {
        let mut nodes = Vec::new();
        loop {
            let Some((text, action)) = self.rest.split_once("{{") else {
                nodes.push(Node::Text(std::mem::take(&mut self.rest)));
                return Ok((nodes, Ending::Text));
            };
            let trimmed = action.strip_prefix('-').and_then(|action| action.strip_prefix(SPACE));
            nodes.push(Node::Text(if trimmed.is_some() { text.trim_end_matches(SPACE) } else { text }));
            self.rest = trimmed.unwrap_or(action);
            if self.eat("/*") {
                self.comment()?;
            } else if self.keyword("end") {
                return self.close().map(|()| (nodes, Ending::End));
            } else if self.keyword("else") {
                return Ok((nodes, Ending::Else));
            } else if self.nesting == 0 && self.keyword("define") {
                let name = self.name()?;
                self.close()?;
                self.nested(|parser| parser.definition(name))?;
            } else {
                nodes.push(self.action()?);
            }
        }
    }

    fn comment(&mut self) -> Outcome<()> {
        (_, self.rest) = self.rest.split_once("*/").ok_or("a comment is not closed")?;
        if !self.rest.starts_with("}}") && !self.rest.strip_prefix(SPACE).is_some_and(|rest| rest.starts_with("-}}")) {
            return Err("a comment must end where its action does".into());
        }
        self.close()
    }

    fn action(&mut self) -> Outcome<Node<'a>> {
        let (at, before) = (self.offset(), self.rest);
        let node = match self.word() {
            keyword @ ("if" | "with") => return self.scoped(|parser| parser.choice(keyword)),
            "range" => return self.scoped(Self::range),
            "block" => {
                let (name, dot) = (self.name()?, Some(self.pipeline(1)?));
                self.close()?;
                self.nested(|parser| parser.definition(name.clone()))?;
                return Ok(Node::Template { at, name, dot });
            }
            "template" => {
                let name = self.name()?;
                self.skip_space();
                Node::Template { at, name, dot: if self.is_at_close() { None } else { Some(self.pipeline(1)?) } }
            }
            "break" if self.is_in_loop => Node::Break,
            "continue" if self.is_in_loop => Node::Continue,
            keyword @ ("break" | "continue") => return Err(format!("{keyword} is outside any range")),
            "define" => return Err("define cannot be within another action".into()),
            _ => {
                self.rest = before;
                Node::Action(self.pipeline(1)?)
            }
        };
        self.close().map(|()| node)
    }

    fn scoped(&mut self, parse: impl FnOnce(&mut Self) -> Outcome<Node<'a>>) -> Outcome<Node<'a>> {
        let outer = self.variables.len();
        let node = self.nested(parse);
        self.variables.truncate(outer);
        node
    }

    /// The nodes up to an `end` or `else`, and whether it is an `else`.
    fn branch(&mut self) -> Outcome<(Vec<Node<'a>>, bool)> {
        match self.nodes()? {
            (_, Ending::Text) => Err("an end is missing".into()),
            (nodes, ending) => Ok((nodes, ending == Ending::Else)),
        }
    }

    fn last_branch(&mut self) -> Outcome<Vec<Node<'a>>> {
        match self.branch()? {
            (nodes, false) => Ok(nodes),
            (_, true) => Err("expected end, not else".into()),
        }
    }

    fn otherwise(&mut self, has_else: bool) -> Outcome<Vec<Node<'a>>> {
        if has_else { self.close().and_then(|()| self.last_branch()) } else { Ok(Vec::new()) }
    }

    fn choice(&mut self, keyword: &str) -> Outcome<Node<'a>> {
        let mut branches = Vec::new();
        loop {
            let condition = self.pipeline(1)?;
            self.close()?;
            let (body, has_else) = self.branch()?;
            branches.push((condition, body));
            if !(has_else && self.keyword(keyword)) {
                return Ok(Node::Choice {
                    sets_dot: keyword == "with",
                    branches,
                    otherwise: self.otherwise(has_else)?,
                });
            }
        }
    }

    fn range(&mut self) -> Outcome<Node<'a>> {
        let over = self.pipeline(2)?;
        self.close()?;
        let was_in_loop = std::mem::replace(&mut self.is_in_loop, true);
        let (body, has_else) = self.branch()?;
        self.is_in_loop = was_in_loop;
        Ok(Node::Range { over, body, otherwise: self.otherwise(has_else)? })
    }

    fn name(&mut self) -> Outcome<Text> {
        self.skip_space();
        self.string()?.ok_or_else(|| "a template's name must be in quotes".into())
    }

    /// A definition sees no variable of its surroundings. One that is blank gives way to another of the same name.
    fn definition(&mut self, name: Text) -> Outcome<()> {
        let outer = (std::mem::replace(&mut self.variables, vec!["$"]), std::mem::take(&mut self.is_in_loop));
        let body = self.last_branch()?;
        (self.variables, self.is_in_loop) = outer;
        let is_blank =
            |body: &[Node<'_>]| body.iter().all(|node| matches!(node, Node::Text(it) if it.trim().is_empty()));
        if self.defined.get(&name).is_none_or(|known| is_blank(known)) {
            self.defined.insert(name, body);
        } else if !is_blank(&body) {
            return Err(format!("the template {:?} is defined twice", lossy(&name)));
        }
        Ok(())
    }
}
