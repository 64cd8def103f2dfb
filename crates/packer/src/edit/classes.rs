//! The labels that a row of a table asks for.

use std::collections::HashMap;

use shardpack_format::limits;
use shardpack_source::Correction;

/// The dataset's classes, and after them the new ones.
pub(super) struct Classes {
    pub(super) names: Vec<String>,
    /// How many the dataset has.
    pub(super) known: usize,
    ids: HashMap<String, u32>,
    multi_label: bool,
}

impl Classes {
    pub(super) fn new(names: &[String], multi_label: bool) -> Self {
        Self {
            names: names.to_vec(),
            known: names.len(),
            ids: names.iter().cloned().zip(0..).collect(),
            multi_label,
        }
    }

    /// A row's labels, sorted. The error says what is wrong with the row.
    ///
    /// `export`'s table has both the class and its number, and people change only one of them. So
    /// the one counts that differs from what the sample has.
    pub(super) fn labels(&mut self, row: &Correction, present: &[u32]) -> Result<Vec<u32>, String> {
        let mut asked = Vec::new();
        if let Some(numbers) = &row.all_numbers {
            asked.push(self.by_numbers(numbers)?);
        }
        // These two columns have only the first of several labels.
        let with_others = |first: Vec<u32>| match row.all_numbers {
            Some(_) => [&first, present.get(1..).unwrap_or_default()].concat(),
            None => first,
        };
        if let Some(number) = &row.number {
            asked.push(with_others(self.by_numbers(number)?));
        }
        if let Some(names) = &row.names {
            let names = Vec::from_iter(names.iter().flat_map(|name| self.parts_of(name)));
            let ids: Result<Vec<u32>, _> = names
                .iter()
                .map(|name| self.by_name(name, present))
                .collect();
            asked.push(with_others(ids?));
        }
        for labels in &mut asked {
            labels.sort_unstable();
            labels.dedup();
        }
        asked.retain(|labels| labels != present);
        asked.dedup();
        match &asked[..] {
            [] => Ok(present.to_vec()),
            [labels] if labels.len() > 1 && !self.multi_label => {
                Err("it has several labels, and the dataset's samples have one each".into())
            }
            [labels] => Ok(labels.clone()),
            _ => Err("its class and its label have both changed, and disagree".into()),
        }
    }

    /// Where samples have lists of labels, a cell that is no class may be a list.
    fn parts_of<'n>(&self, cell: &'n str) -> Vec<&'n str> {
        if !self.multi_label || self.ids.contains_key(cell) {
            return vec![cell];
        }
        let are_numbers = cell.split(' ').all(|part| part.parse::<u32>().is_ok());
        let parts = cell.split(|c| "|;,".contains(c) || (are_numbers && c == ' '));
        parts
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect()
    }

    fn by_numbers(&self, numbers: &[String]) -> Result<Vec<u32>, String> {
        numbers
            .iter()
            .map(|number| self.by_number(number))
            .collect()
    }

    fn by_number(&self, number: &str) -> Result<u32, String> {
        let id = number
            .parse()
            .ok()
            .filter(|&id: &u32| (id as usize) < self.known);
        id.ok_or_else(|| {
            format!(
                "its label {number} is not the number of one of the {} classes",
                self.known
            )
        })
    }

    fn by_name(&mut self, name: &str, present: &[u32]) -> Result<u32, String> {
        let is_unchanged = |&&id: &&u32| is_same_in_spreadsheet(name, &self.names[id as usize]);
        let exact = self
            .ids
            .get(name)
            .or(self.ids.get(name.trim_start_matches('\'')));
        if let Some(&id) = exact.or(present.iter().find(is_unchanged)) {
            return Ok(id);
        }
        let name = name.strip_suffix(".0").unwrap_or(name);
        if let Ok(number) = name.parse::<u32>() {
            let as_number = |name: &String| name.parse::<u32>().ok();
            let listed = self
                .names
                .iter()
                .position(|class| as_number(class) == Some(number));
            if let Some(id) = listed {
                return Ok(id as u32);
            }
            // Among names, a number is an id.
            if self.names.iter().any(|class| as_number(class).is_none()) {
                return self.by_number(name);
            }
        }
        if self.names.len() >= limits::CLASSES {
            return Err(format!(
                "there would be more than {} classes",
                limits::CLASSES
            ));
        }
        let id = self.names.len() as u32;
        self.names.push(name.into());
        self.ids.insert(name.into(), id);
        Ok(id)
    }
}

/// A spreadsheet saves `007` as `7`, and `true` as `TRUE`.
fn is_same_in_spreadsheet(saved: &str, name: &str) -> bool {
    let is_same_number = saved
        .parse::<f64>()
        .is_ok_and(|number| name.parse() == Ok(number));
    is_same_number || (matches!(saved, "TRUE" | "FALSE") && saved.eq_ignore_ascii_case(name))
}
