//! The list of classes that `--classes` gives.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::SourceFile;
use crate::builder::{ClassIds, SourceBuilder};
use crate::table::{Table, cell_text, is_known_name, read_with_header};
use crate::text::{self, is_u32, unquote, whole_number};

const SEPARATORS: [char; 5] = [' ', '\t', ',', ';', ':'];

pub(super) struct ClassList {
    pub(super) names: Vec<String>,
    /// The number that stands for each name in a table: its position, unless the list says
    /// otherwise.
    numbers: Vec<u32>,
}

impl ClassList {
    pub(super) fn of_names(names: Vec<String>) -> Result<Self> {
        Self::of_pairs((0..).zip(names).collect())
    }

    fn of_pairs(mut pairs: Vec<(u32, String)>) -> Result<Self> {
        pairs.sort_unstable();
        for neighbours in pairs.windows(2) {
            if let [(number, a), (next, b)] = neighbours
                && number == next
            {
                let cause = format!("it gives the number {number} to both {a:?} and {b:?}");
                return Err(Error::data(cause));
            }
        }
        let (numbers, names): (Vec<u32>, Vec<String>) = pairs.into_iter().unzip();
        let mut seen = ClassIds::default();
        for (id, name) in (0..).zip(&names) {
            let first = seen.intern(name);
            if first != id {
                let cause = format!("it has {name:?} twice, as class {first} and class {id}");
                return Err(Error::data(cause).remedy("rename one"));
            }
        }
        if names.is_empty() {
            return Err(Error::data("it lists no classes"));
        }
        Ok(Self { names, numbers })
    }

    /// Labels are found by name, or by number if they are numbers and the list holds names.
    /// `numbers` has the number that each is, if those are to count.
    pub(super) fn ids(
        &self,
        found: &[String],
        numbers: Option<&[Option<u32>]>,
    ) -> Vec<Option<u32>> {
        let by_name = self.ids_by_name(found);
        let Some(numbers) = numbers else {
            return by_name;
        };
        // A list of `01` and `02` is for the labels 1 and 2.
        let names_as_numbers: Option<Vec<u32>> =
            self.names.iter().map(|name| name.parse().ok()).collect();
        let has_number_as_name =
            |(id, number): (&Option<u32>, &Option<u32>)| id.and(*number).is_some();
        if names_as_numbers.is_none() && by_name.iter().zip(numbers).any(has_number_as_name) {
            return by_name;
        }
        let own_numbers = names_as_numbers.as_ref().unwrap_or(&self.numbers);
        let ids: HashMap<u32, u32> = own_numbers.iter().copied().zip(0..).collect();
        let id_of = |(number, by_name): (&Option<u32>, Option<u32>)| match number {
            Some(number) => ids.get(number).copied(),
            None => by_name,
        };
        numbers.iter().zip(by_name).map(id_of).collect()
    }

    fn ids_by_name(&self, found: &[String]) -> Vec<Option<u32>> {
        let mut known = ClassIds::default();
        known.intern_all(&self.names);
        let id_of = |name: &String| {
            let id = known.intern(name);
            let is_listed = (id as usize) < self.names.len();
            is_listed.then_some(id)
        };
        found.iter().map(id_of).collect()
    }

    /// Whether its numbers count up from 0 or 1 without a gap.
    fn is_consecutive(&self) -> bool {
        self.numbers[0] <= 1 && self.numbers.windows(2).all(|two| two[0] + 1 == two[1])
    }
}

/// `found` are the classes that samples have, which tell a name from what stands beside it.
pub(super) fn read(
    builder: &mut SourceBuilder<'_>,
    given: &OsStr,
    found: &[String],
) -> Result<ClassList> {
    let (path, bytes) = builder.read_option(given)?;
    let text = builder.decode(&path, &bytes)?;
    let found: HashSet<&str> = found.iter().map(String::as_str).collect();
    parse(text::trim(&text), &found).map_err(|error| error.at(printable(&path)))
}

/// The names in a list that a labelling tool has put beside its annotations.
pub(crate) fn read_beside(
    builder: &mut SourceBuilder<'_>,
    file: &SourceFile,
) -> Result<Vec<String>> {
    let text = builder.read_text(file)?;
    let list = parse(text::trim(&text), &HashSet::new());
    Ok(list.map_err(|error| error.at(printable(&file.path)))?.names)
}

fn parse(text: &str, found: &HashSet<&str>) -> Result<ClassList> {
    let opens_json = |line: &str| {
        let has_bracket = line.starts_with('{') || (line.starts_with('[') && text.contains('"'));
        has_bracket && !found.contains(line)
    };
    match serde_json::from_str(text) {
        Ok(Value::Array(names)) => of_array(&names),
        Ok(Value::Object(members)) => of_object(&members),
        Err(error) if text::lines(text).any(|(_, line)| opens_json(line)) => {
            Err(Error::data(format!("it is not valid JSON: {error}")))
        }
        _ => match read_with_header(text, &|cell| found.contains(cell)) {
            Some(table) => of_table(&table, found),
            None => of_lines(text, found),
        },
    }
}

fn of_array(names: &[Value]) -> Result<ClassList> {
    if names.iter().any(|name| name.is_array() || name.is_object()) {
        let cause = "it is a JSON list, but not one of names";
        return Err(Error::data(cause).remedy("give a list of the names alone"));
    }
    ClassList::of_names(names.iter().map(|name| cell_text(name).into()).collect())
}

/// From name to number, or from number to name.
fn of_object(members: &serde_json::Map<String, Value>) -> Result<ClassList> {
    let mut pairs = Vec::new();
    for (key, value) in members {
        if let (Ok(number), Value::String(name)) = (key.parse(), value) {
            pairs.push((number, name.clone()));
        } else if let Some(number) = whole_number(&cell_text(value)) {
            pairs.push((number, key.clone()));
        } else {
            let cause = "it is a JSON object, but not one of names and numbers";
            return Err(Error::data(cause).remedy("give a list"));
        }
    }
    ClassList::of_pairs(pairs)
}

/// A column of names, perhaps one of numbers, and any others.
fn of_table(table: &Table, found: &HashSet<&str>) -> Result<ClassList> {
    if table.rows.is_empty() {
        return ClassList::of_names(Vec::new());
    }
    let Some(name_column) = name_column(table, found) else {
        let cause = "no one column of it holds the names";
        return Err(Error::data(cause).remedy("give it a column called name"));
    };
    if let Some(row) = table
        .rows
        .iter()
        .find(|row| row.cell(name_column).is_null())
    {
        return Err(Error::data(format!("line {} has no name", row.number)));
    }
    let names = table.texts(name_column).map(String::from);
    let Some(id_column) = id_column(table, name_column) else {
        return ClassList::of_names(names.collect());
    };
    let mut pairs = Vec::new();
    for (id, name) in table.texts(id_column).zip(names) {
        let Some(id) = whole_number(&id) else {
            let cause = "only some of its rows have a number";
            return Err(Error::data(cause).remedy("number all or none"));
        };
        pairs.push((id, name));
    }
    ClassList::of_pairs(pairs)
}

fn has_words(table: &Table, column: usize) -> bool {
    let mut texts = table.texts(column);
    texts.any(|text| !text.is_empty() && whole_number(&text).is_none())
}

fn has_numbers(table: &Table, column: usize) -> bool {
    table
        .texts(column)
        .any(|text| whole_number(&text).is_some())
}

/// How well a column would do for the names. The fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameScore {
    found_classes: usize,
    heading_has_name: bool,
    heading_is_known: bool,
}

/// The column that is likelier than any other to hold the names.
fn name_column(table: &Table, found: &HashSet<&str>) -> Option<usize> {
    let is_class = |text: &str| found.contains(text) && whole_number(text).is_none();
    let score = |column: usize| {
        let heading = table.columns[column].to_lowercase();
        NameScore {
            found_classes: table.texts(column).filter(|text| is_class(text)).count(),
            heading_has_name: heading.contains("name"),
            heading_is_known: is_known_name(&heading),
        }
    };
    let mut columns = table.columns_where(&|column| has_words(table, column));
    let best = columns.iter().map(|&column| score(column)).max()?;
    columns.retain(|&column| score(column) == best);
    (columns.len() == 1).then(|| columns[0])
}

/// A column of numbers that is named for ids, or else comes first. Any other numbers may as well
/// count each class's samples.
fn id_column(table: &Table, name_column: usize) -> Option<usize> {
    for (column, heading) in table.columns.iter().enumerate() {
        let heading = heading.to_lowercase();
        let endings = ["index", "idx", "id", "number"];
        let is_for_ids =
            is_known_name(&heading) || endings.iter().any(|end| heading.ends_with(end));
        if column != name_column && is_for_ids && has_numbers(table, column) {
            return Some(column);
        }
    }
    (has_numbers(table, 0) && !has_words(table, 0)).then_some(0)
}

/// A name a line. A number may come before or after it, or a description after it as in ImageNet's
/// lists.
fn of_lines(text: &str, found: &HashSet<&str>) -> Result<ClassList> {
    let is_class = |name: &String| found.contains(name.as_str());
    let lines = lines_with_classes(text, found);
    let names: Vec<String> = lines.iter().map(|line| unquote(line).into()).collect();
    if names.iter().any(is_class) {
        return ClassList::of_names(names);
    }
    if let Some(pairs) = numbered(&lines, |line| line.split_once(SEPARATORS)) {
        return ClassList::of_pairs(pairs);
    }
    if let Some(pairs) = numbered(&lines, split_number_last)
        && let Ok(list) = ClassList::of_pairs(pairs)
        && list.names.iter().any(is_class)
        // Any other numbers may count each class's samples.
        && list.is_consecutive()
    {
        return Ok(list);
    }
    let first_word =
        |line: &&str| unquote(line.split(SEPARATORS).next().unwrap_or_default()).into();
    let words: Vec<String> = lines.iter().map(first_word).collect();
    if words.iter().any(|word| is_class(word) && is_u32(word)) {
        let cause = "only some of its lines begin with a number";
        return Err(Error::data(cause).remedy("number all or none"));
    }
    if words.iter().any(is_class) {
        return ClassList::of_names(words);
    }
    ClassList::of_names(names)
}

/// The lines that are neither comments, bare separators nor a header.
fn lines_with_classes<'t>(text: &'t str, found: &HashSet<&str>) -> Vec<&'t str> {
    let mut lines = Vec::new();
    for (_, line) in text::lines(text) {
        let is_comment = line.starts_with("# ") || line == "#";
        let is_blank = line.trim_matches(SEPARATORS).is_empty();
        if found.contains(line) || !(is_comment || is_blank) {
            lines.push(line);
        }
    }
    // A header would push every class one id on.
    let is_heading = |word: &str| is_known_name(word) || word == "index" || word.is_empty();
    if let Some(first) = lines.first()
        && !found.contains(first)
        && first.split(SEPARATORS).map(unquote).all(is_heading)
    {
        lines.remove(0);
    }
    lines
}

/// Each line's number and name, if `split` finds them in every one.
fn numbered(lines: &[&str], split: fn(&str) -> Option<(&str, &str)>) -> Option<Vec<(u32, String)>> {
    let mut pairs = Vec::new();
    for line in lines {
        let (number, name) = split(line)?;
        let number = whole_number(unquote(number))?;
        let name = unquote(name.trim_matches(SEPARATORS));
        pairs.push((number, name.into()));
    }
    Some(pairs)
}

fn split_number_last(line: &str) -> Option<(&str, &str)> {
    let (name, number) = line.rsplit_once(SEPARATORS)?;
    Some((number, name))
}
