//! The list of classes that `--classes` gives.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::class_ids::Classes;
use crate::draft::Draft;
use crate::table::{Table, cell_text, is_known_name};
use crate::text;

const MARKS: [char; 5] = [' ', '\t', ',', ';', ':'];

pub(crate) struct ClassList {
    pub(crate) names: Vec<String>,
    /// The number that stands for each name in a table: its position, unless the list says otherwise.
    numbers: Vec<u32>,
}

impl ClassList {
    pub(crate) fn of_names(names: Vec<String>) -> Result<Self> {
        Self::of_pairs((0..).zip(names).collect())
    }

    fn of_pairs(mut pairs: Vec<(u32, String)>) -> Result<Self> {
        pairs.sort();
        if let Some([(number, a), (_, b)]) = pairs.windows(2).find(|two| two[0].0 == two[1].0) {
            return Err(Error::data(format!(
                "it gives the number {number} to both {a:?} and {b:?}"
            )));
        }
        let (numbers, names): (Vec<u32>, Vec<String>) = pairs.into_iter().unzip();
        let mut seen = Classes::default();
        match (0..)
            .zip(&names)
            .map(|(at, name)| (seen.id(name), at, name))
            .find(|(id, at, _)| id != at)
        {
            Some((first, second, name)) => Err(Error::data(format!(
                "it has {name:?} twice, as class {first} and class {second}"
            ))
            .remedy("rename one")),
            None if names.is_empty() => Err(Error::data("it lists no classes")),
            None => Ok(Self { names, numbers }),
        }
    }

    /// Labels are found by name, or by number if they are numbers and the list holds names.
    pub(crate) fn ids(
        &self,
        found: &[String],
        numbers: Option<&[Option<u32>]>,
    ) -> Vec<Option<u32>> {
        let mut known = Classes::default();
        self.names.iter().for_each(|name| _ = known.id(name));
        let by_name: Vec<_> = found
            .iter()
            .map(|name| Some(known.id(name)).filter(|&id| (id as usize) < self.names.len()))
            .collect();
        let holds_numbers = self.names.iter().all(|name| name.parse::<u32>().is_ok());
        match numbers {
            Some(numbers) => {
                // A list of `01` and `02` is for the labels 1 and 2.
                let own: Vec<u32> = match holds_numbers {
                    true => self
                        .names
                        .iter()
                        .filter_map(|name| name.parse().ok())
                        .collect(),
                    false if by_name.iter().any(Option::is_some) => return by_name,
                    false => self.numbers.clone(),
                };
                let ids: HashMap<u32, u32> = own.into_iter().zip(0..).collect();
                numbers
                    .iter()
                    .map(|number| ids.get(number.as_ref()?).copied())
                    .collect()
            }
            None => by_name,
        }
    }
}

/// `found` are the classes that samples have, which tell a name from what stands beside it.
pub(crate) fn read(draft: &mut Draft<'_>, given: &OsStr, found: &[String]) -> Result<ClassList> {
    let (path, bytes) = draft.read_option(given)?;
    let text = text::decode(&bytes);
    let text = text::trim(&text);
    let found: HashSet<&str> = found.iter().map(String::as_str).collect();
    let opens_json = |(_, line): (usize, &str)| {
        (line.starts_with('{') || line.starts_with('[') && text.contains('"'))
            && !found.contains(line)
    };
    let list = match serde_json::from_str(text) {
        Ok(Value::Array(names)) if names.iter().any(|name| name.is_array() || name.is_object()) => {
            Err(Error::data("it is a JSON list, but not one of names")
                .remedy("give a list of the names alone"))
        }
        Ok(Value::Array(names)) => {
            ClassList::of_names(names.iter().map(cell_text).map(Into::into).collect())
        }
        Ok(Value::Object(members)) => of_object(&members),
        Err(error) if text::lines(text).any(opens_json) => {
            Err(Error::data(format!("it is not valid JSON: {error}")))
        }
        _ => match Table::with_header(text, |cell| found.contains(cell)) {
            Some(table) => of_table(&table, &found),
            None => of_lines(text, &found),
        },
    };
    list.map_err(|error| error.at(printable(&path)))
}

fn whole_number(text: &str) -> Option<u32> {
    text::without_zero_fraction(text).parse().ok()
}

/// From name to number, or from number to name.
fn of_object(members: &serde_json::Map<String, Value>) -> Result<ClassList> {
    let pair = |(key, value): (&String, &Value)| match (key.parse(), value) {
        (Ok(number), Value::String(name)) => Some((number, name.clone())),
        _ => Some((whole_number(&cell_text(value))?, key.clone())),
    };
    let unsure = || {
        Error::data("it is a JSON object, but not one of names and numbers").remedy("give a list")
    };
    ClassList::of_pairs(
        members
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .ok_or_else(unsure)?,
    )
}

/// A column of names, perhaps one of numbers, and any others.
fn of_table(table: &Table, found: &HashSet<&str>) -> Result<ClassList> {
    if table.rows.is_empty() {
        return ClassList::of_names(Vec::new());
    }
    let texts = |column: usize| table.cells(column).map(cell_text);
    let numbers = |column: usize| {
        texts(column)
            .map(|text| whole_number(&text))
            .collect::<Option<Vec<u32>>>()
    };
    let (numeric, wordy): (Vec<usize>, Vec<usize>) = (0..table.columns.len())
        .filter(|&column| texts(column).any(|text| !text.is_empty()))
        .partition(|&column| {
            texts(column).all(|text| text.is_empty() || whole_number(&text).is_some())
        });
    let fitness = |&column: &usize| {
        let name = table.columns[column].to_lowercase();
        (
            texts(column)
                .filter(|text| found.contains(&**text) && whole_number(text).is_none())
                .count(),
            name.contains("name"),
            is_known_name(&name),
        )
    };
    let best = wordy.iter().map(fitness).max();
    let [named] = Vec::from_iter(
        wordy
            .into_iter()
            .filter(|column| Some(fitness(column)) == best),
    )[..] else {
        return Err(Error::data("no one column of it holds the names")
            .remedy("give it a column called name"));
    };
    if let Some(row) = table.rows.iter().find(|row| row.cell(named).is_null()) {
        return Err(Error::data(format!("line {} has no name", row.number)));
    }
    let is_for_ids = |&column: &usize| {
        let name = table.columns[column].to_lowercase();
        is_known_name(&name)
            || ["index", "idx", "id", "number"]
                .iter()
                .any(|end| name.ends_with(end))
    };
    // Any other numbers may as well count each class's samples.
    let ids = (0..table.columns.len())
        .filter(|&column| column != named && is_for_ids(&column))
        .find(|&column| texts(column).any(|text| whole_number(&text).is_some()))
        .or(numeric.first().copied().filter(|&column| column == 0));
    let names = texts(named).map(String::from);
    match ids.map(numbers) {
        Some(Some(numbers)) => ClassList::of_pairs(numbers.into_iter().zip(names).collect()),
        Some(None) => {
            Err(Error::data("only some of its rows have a number").remedy("number all or none"))
        }
        None => ClassList::of_names(names.collect()),
    }
}

/// A name a line. A number may come before or after it, or a description after it as in ImageNet's lists.
fn of_lines(text: &str, found: &HashSet<&str>) -> Result<ClassList> {
    let bare = |text: &str| text::trim(text).trim_matches('"').to_owned();
    let is_class = |line: &String| found.contains(&**line);
    let mut lines: Vec<String> = text::lines(text).map(|(_, line)| line.into()).collect();
    lines.retain(|line| !line.starts_with("# ") && line != "#" || is_class(line));
    lines.retain(|line| !line.trim_matches(MARKS).is_empty() || is_class(line));
    // A header would push every class one id on.
    if lines.first().is_some_and(|line| {
        !is_class(line)
            && line
                .split(MARKS)
                .map(bare)
                .all(|word| is_known_name(&word) || word == "index" || word.is_empty())
    }) {
        lines.remove(0);
    }
    let names: Vec<String> = lines.iter().map(|line| bare(line)).collect();
    if names.iter().any(is_class) {
        return ClassList::of_names(names);
    }
    let numbered = |line: &String| {
        let (number, name) = line.split_once(MARKS)?;
        Some((whole_number(&bare(number))?, bare(name.trim_matches(MARKS))))
    };
    if let Some(pairs) = lines.iter().map(numbered).collect() {
        return ClassList::of_pairs(pairs);
    }
    let numbered_last = |line: &String| {
        let (name, number) = line.rsplit_once(MARKS)?;
        Some((whole_number(&bare(number))?, bare(name.trim_matches(MARKS))))
    };
    if let Some(Ok(list)) = lines.iter().map(numbered_last).collect::<Option<_>>().map(ClassList::of_pairs)
        && list.names.iter().any(is_class)
        // Numbers that are no run from 0 or 1 may count each class's samples.
        && list.numbers[0] <= 1
        && list.numbers.windows(2).all(|two| two[0] + 1 == two[1])
    {
        return Ok(list);
    }
    let words: Vec<String> = lines
        .iter()
        .map(|line| bare(line.split(MARKS).next().unwrap_or_default()))
        .collect();
    if words
        .iter()
        .any(|word| is_class(word) && word.parse::<u32>().is_ok())
    {
        return Err(
            Error::data("only some of its lines begin with a number").remedy("number all or none")
        );
    }
    ClassList::of_names(if words.iter().any(is_class) {
        words
    } else {
        names
    })
}
