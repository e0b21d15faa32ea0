//! Printing what `get` lists: in any format, once or as it changes.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde::Serialize;

use super::arguments::Format;
use super::console::Console;
use super::table::Grid;
use super::{Reader, print, terminal};
use crate::client::changes::Changes;

/// When a column is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    Always,
    AcrossNamespaces,
    /// Unless a terminal has no room for it.
    IfRoom,
    IfWide,
}

pub(super) trait Listed: Serialize + Clone + PartialEq {
    const PLURAL: &str;
    const COLUMNS: &[(&str, Shown)];

    fn namespace(&self) -> &str;
    fn name(&self) -> &str;
    /// A cell for each column, in one row or in several.
    fn rows(&self, now: Timestamp) -> Vec<Vec<String>>;
    /// What a watch shows once it is gone.
    fn deleted(self) -> Self;
    fn node(&self) -> Option<&str> {
        None
    }
}

#[derive(Args)]
pub(super) struct Presentation {
    /// Print the result in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Style>,
    /// After the listing, print each item again whenever it changes
    #[arg(short, long)]
    pub(super) watch: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Style {
    Json,
    Yaml,
    Name,
    Wide,
    /// What kind's `get nodes` prints.
    #[value(hide = true)]
    Node,
}

/// Prints one listing.
pub(super) struct Printer<'a> {
    style: Option<Style>,
    watches: bool,
    /// `None` for all.
    namespace: Option<&'a str>,
    /// `None` until a header has been printed.
    grid: Option<(Grid, Vec<usize>)>,
}

impl Presentation {
    pub(super) fn printer<'a>(&self, namespace: Option<&'a str>) -> Printer<'a> {
        Printer { style: self.output, watches: self.watch, namespace, grid: None }
    }
}

impl Printer<'_> {
    /// Returns the listing. A watch prints as it goes, and returns only when nobody reads any more.
    pub(super) async fn run<T: Listed>(
        mut self,
        list: impl AsyncFn() -> Result<Vec<T>>,
        changes: impl FnOnce() -> Changes,
        console: &Console,
    ) -> Result<String> {
        let mut items = list().await?;
        if !self.watches {
            return self.first(&items, console);
        }
        let (mut text, mut changes) = (self.first(&items, console)?, changes());
        while print(&text)? == Reader::Present {
            changes.next().await;
            let before = std::mem::replace(&mut items, list().await?);
            text = self.render(&changed(&before, &items))?;
        }
        Ok(String::new())
    }

    pub(super) fn first<T: Listed>(&mut self, items: &[T], console: &Console) -> Result<String> {
        if items.is_empty() && matches!(self.style, None | Some(Style::Wide)) {
            let place = self.namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
            console.say(&format!("There are no {}{place}.", T::PLURAL));
        }
        self.render(items)
    }

    fn render<T: Listed>(&mut self, items: &[T]) -> Result<String> {
        let lines = |cell: fn(&T) -> Option<&str>| items.iter().filter_map(cell).flat_map(|it| [it, "\n"]).collect();
        // A watch has no end, so each item is a document of its own.
        let each = |format: Format, start: &str| -> Result<String> {
            items.iter().map(|item| Ok(start.to_owned() + &format.render(item)?)).collect()
        };
        match self.style {
            Some(Style::Json) if self.watches => each(Format::Json, ""),
            Some(Style::Yaml) if self.watches => each(Format::Yaml, "---\n"),
            Some(Style::Json) => Format::Json.render(&items),
            Some(Style::Yaml) => Format::Yaml.render(&items),
            Some(Style::Name) => Ok(lines(|item| Some(item.name()))),
            Some(Style::Node) => Ok(lines(T::node)),
            None | Some(Style::Wide) if items.is_empty() => Ok(String::new()),
            None | Some(Style::Wide) => Ok(self.table(items)),
        }
    }

    fn table<T: Listed>(&mut self, items: &[T]) -> String {
        let mut rows: Vec<_> = items.iter().flat_map(|item| item.rows(Timestamp::now())).collect();
        let is_wide = self.style == Some(Style::Wide);
        let (grid, places) = self.grid.get_or_insert_with(|| {
            rows.insert(0, T::COLUMNS.iter().map(|(title, _)| title.to_string()).collect());
            let width = terminal::stdout().filter(|_| !is_wide);
            (Grid::default(), choose(T::COLUMNS, &rows, self.namespace.is_none(), is_wide, width))
        });
        grid.render(&select(&rows, places), None)
    }
}

/// The places of the columns to show. The last ones give way first.
fn choose(
    columns: &[(&str, Shown)],
    rows: &[Vec<String>],
    across_namespaces: bool,
    is_wide: bool,
    width: terminal::Width,
) -> Vec<usize> {
    let is_wanted = |place: &usize| match columns[*place].1 {
        Shown::Always | Shown::IfRoom => true,
        Shown::AcrossNamespaces => across_namespaces,
        Shown::IfWide => is_wide,
    };
    let mut places: Vec<_> = (0..columns.len()).filter(is_wanted).collect();
    while width.is_some_and(|width| Grid::default().fit(&select(rows, &places)) > width)
        && let Some(spare) = places.iter().rposition(|&place| columns[place].1 == Shown::IfRoom)
    {
        places.remove(spare);
    }
    places
}

fn select(rows: &[Vec<String>], places: &[usize]) -> Vec<Vec<String>> {
    rows.iter().map(|row| places.iter().filter_map(|&place| row.get(place).cloned()).collect()).collect()
}

fn changed<T: Listed>(before: &[T], after: &[T]) -> Vec<T> {
    let mut known: BTreeMap<_, _> = before.iter().map(|item| ((item.namespace(), item.name()), item)).collect();
    let mut news: Vec<_> =
        after.iter().filter(|item| known.remove(&(item.namespace(), item.name())) != Some(item)).cloned().collect();
    news.extend(known.into_values().cloned().map(T::deleted));
    news
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_terminal_loses_columns_and_only_those_that_can_be_spared() {
        let columns = [
            ("NAMESPACE", Shown::AcrossNamespaces),
            ("NAME", Shown::Always),
            ("READY", Shown::IfRoom),
            ("AGE", Shown::IfRoom),
            ("CLASS", Shown::IfWide),
        ];
        let rows = [columns.map(|(title, _)| title.to_owned()).to_vec()];
        assert_eq!(choose(&columns, &rows, true, true, None), [0, 1, 2, 3, 4]);
        assert_eq!(choose(&columns, &rows, false, false, Some(18)), [1, 2, 3]);
        assert_eq!(choose(&columns, &rows, false, false, Some(17)), [1, 2]);
        assert_eq!(choose(&columns, &rows, true, false, Some(1)), [0, 1]);
    }
}
