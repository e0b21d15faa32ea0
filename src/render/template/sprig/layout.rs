//! Go's layouts for times, which spell out one instant: `Mon Jan 2 15:04:05 MST 2006`.

use jiff::civil::Date;
use jiff::tz::Offset;

use super::Time;

const MONTHS: &str = "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

/// Each before any that is a prefix of it.
const FIELDS: &str = "January Jan Monday Mon MST 002 01 02 03 04 05 06 15 1 2006 2 __2 _2 3 4 5 PM pm \
                      -070000 -07:00:00 -0700 -07:00 -07 Z070000 Z07:00:00 Z0700 Z07:00 Z07";

/// The fields of a layout, and each other character by itself.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_word = |after: &str| after.starts_with(|c: char| c.is_ascii_lowercase());
        let field = FIELDS.split(' ').find(|field| match (*field, rest.strip_prefix(field)) {
            ("Jan" | "Mon", Some(after)) => !is_word(after),
            ("_2", Some(after)) => !after.starts_with("006"),
            (_, after) => after.is_some(),
        });
        let length =
            field.map(str::len).or_else(|| fraction_length(rest)).or(rest.chars().next().map(char::len_utf8))?;
        let piece;
        (piece, rest) = rest.split_at(length);
        Some(piece)
    })
}

/// The length of a fraction of a second such as `.000` or `,99`.
fn fraction_length(layout: &str) -> Option<usize> {
    let digits = layout.strip_prefix(['.', ','])?;
    let after = digits.trim_start_matches(digits.chars().next().filter(|c| matches!(c, '0' | '9'))?);
    (!after.starts_with(|c: char| c.is_ascii_digit())).then_some(layout.len() - after.len())
}

fn is_offset(piece: &str) -> bool {
    piece.starts_with("-07") || piece.starts_with("Z07")
}

pub(super) fn format(layout: &str, time: &Time) -> String {
    let field = |specifier: &str| time.local.strftime(specifier).to_string();
    let written = pieces(layout).map(|piece| match piece {
        "January" => field("%B"),
        "Jan" => field("%b"),
        "Monday" => field("%A"),
        "Mon" => field("%a"),
        "2006" => field("%Y"),
        "06" => format!("{:02}", time.local.year() % 100),
        "01" => field("%m"),
        "1" => field("%-m"),
        "02" => field("%d"),
        "_2" => field("%e"),
        "2" => field("%-d"),
        "002" => field("%j"),
        "__2" => field("%_j"),
        "15" => field("%H"),
        "03" => field("%I"),
        "3" => field("%-I"),
        "04" => field("%M"),
        "4" => field("%-M"),
        "05" => field("%S"),
        "5" => field("%-S"),
        "PM" => field("%p"),
        "pm" => field("%P"),
        "MST" if time.zone.is_empty() => format_offset("-0700", time.offset),
        "MST" => time.zone.clone(),
        _ if is_offset(piece) => format_offset(piece, time.offset),
        _ if fraction_length(piece).is_some() => format_fraction(piece, time.local.subsec_nanosecond()),
        literal => literal.to_owned(),
    });
    written.collect()
}

fn format_offset(piece: &str, offset: Offset) -> String {
    if piece.starts_with('Z') && offset == Offset::UTC {
        return "Z".into();
    }
    let seconds = offset.seconds().abs();
    let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| format!("{part:02}"));
    let text = parts.join(if piece.contains(':') { ":" } else { "" });
    (if offset.is_negative() { "-" } else { "+" }).chars().chain(text.chars()).take(piece.len()).collect()
}

/// Nines drop the zeros at the end.
fn format_fraction(piece: &str, nanoseconds: i32) -> String {
    let text: String = piece.chars().take(1).chain(format!("{nanoseconds:09}").chars()).take(piece.len()).collect();
    if piece.ends_with('9') { text.trim_end_matches('0').trim_end_matches(['.', ',']).to_owned() } else { text }
}

pub(super) fn parse(layout: &str, text: &str) -> Option<Time> {
    let mut reader = Reader { rest: text, month: 1, day: 1, ..Reader::default() };
    pieces(layout).try_for_each(|piece| reader.piece(piece))?;
    reader.finish()
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: i8,
    day: i8,
    day_of_year: Option<i16>,
    hour: i8,
    is_afternoon: Option<bool>,
    minute: i8,
    second: i8,
    nanosecond: i32,
    offset: i32,
    zone: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn piece(&mut self, piece: &str) -> Option<()> {
        let least = if piece.starts_with('0') { piece.len() } else { 1 };
        if piece == " " || (piece.starts_with('_') && piece.ends_with('2')) {
            self.rest = self.rest.trim_start_matches(' ');
        }
        match piece {
            " " => {}
            "January" | "Jan" => self.month = self.name(MONTHS, piece)?,
            "Monday" | "Mon" => drop(self.name(WEEKDAYS, piece)?),
            "2006" => self.year = self.number(4, 4)?,
            "06" => self.year = self.number(2, 2).map(|year: i16| year + if year < 69 { 2000 } else { 1900 })?,
            "01" | "1" => self.month = self.number(least, 2)?,
            "02" | "_2" | "2" => self.day = self.number(least, 2)?,
            "002" | "__2" => self.day_of_year = Some(self.number(least, 3)?),
            "15" => self.hour = self.number(1, 2)?,
            "03" | "3" => self.hour = self.number(least, 2).filter(|&hour| hour <= 12)?,
            "04" | "4" => self.minute = self.number(least, 2)?,
            "05" | "5" => {
                self.second = self.number(least, 2)?;
                self.fraction();
            }
            "PM" => self.is_afternoon = Some(self.name("AM PM", piece)? == 2),
            "pm" => self.is_afternoon = Some(self.name("am pm", piece)? == 2),
            "MST" => self.zone = Some(self.take(3, 5, |c| c.is_ascii_uppercase())?),
            _ if is_offset(piece) => self.offset = self.offset(piece)?,
            _ if fraction_length(piece).is_some() => self.fraction(),
            literal => self.rest = self.rest.strip_prefix(literal)?,
        }
        Some(())
    }

    fn take(&mut self, least: usize, most: usize, fits: fn(&u8) -> bool) -> Option<&'a str> {
        let length = Some(self.rest.bytes().take(most).take_while(fits).count()).filter(|&length| length >= least)?;
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    fn number<T: std::str::FromStr>(&mut self, least: usize, most: usize) -> Option<T> {
        self.take(least, most, u8::is_ascii_digit)?.parse().ok()
    }

    /// Which of `names` comes next, counted from 1. A piece of three letters asks for their first three.
    fn name(&mut self, names: &str, piece: &str) -> Option<i8> {
        names.split(' ').zip(1..).find_map(|(name, number)| {
            let name = name.get(..3).filter(|_| piece.len() == 3).unwrap_or(name);
            (_, self.rest) = self.rest.split_at_checked(name.len()).filter(|(it, _)| it.eq_ignore_ascii_case(name))?;
            Some(number)
        })
    }

    /// One may follow the seconds whether or not the layout has it.
    fn fraction(&mut self) {
        let Some(digits) = self.rest.strip_prefix(['.', ',']).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        else {
            return;
        };
        self.rest = digits;
        let digits = self.take(1, usize::MAX, u8::is_ascii_digit).unwrap_or_default();
        self.nanosecond = format!("{digits:0<9.9}").parse().unwrap_or(0);
    }

    fn offset(&mut self, piece: &str) -> Option<i32> {
        if piece.starts_with('Z') && self.name("Z", "Z").is_some() {
            return Some(0);
        }
        let sign = if self.name("+ -", "-")? == 1 { 1 } else { -1 };
        let mut seconds = 0;
        for unit in [3600, 60, 1].into_iter().take(piece.matches(|c: char| c.is_ascii_digit()).count() / 2) {
            if unit < 3600 && piece.contains(':') {
                self.rest = self.rest.strip_prefix(':')?;
            }
            seconds += unit * self.number::<i32>(2, 2)?;
        }
        Some(sign * seconds)
    }

    fn finish(self) -> Option<Time> {
        let date = Date::new(self.year, self.month, self.day).ok().filter(|_| self.rest.is_empty())?;
        let date = self.day_of_year.map_or(Ok(date), |day| date.with().day_of_year(day).build()).ok()?;
        let hour = self.is_afternoon.map_or(self.hour, |is_afternoon| self.hour % 12 + 12 * i8::from(is_afternoon));
        let clock = jiff::civil::Time::new(hour, self.minute, self.second, self.nanosecond).ok()?;
        let zone = self.zone.unwrap_or(if self.offset == 0 { "UTC" } else { "" }).to_owned();
        Some(Time { local: date.to_datetime(clock), offset: Offset::from_seconds(self.offset).ok()?, zone })
    }
}
