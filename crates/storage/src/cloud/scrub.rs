//! Takes secrets out of messages that others wrote.

use percent_encoding::percent_decode_str;
use shardpack_runtime::printable;

const HIDDEN: &str = "<hidden>";
/// Shorter values are no secrets, and hiding them would garble ordinary words.
const MIN_BYTES: usize = 6;
const MAX_CHARS: usize = 400;

/// The secrets that a store was given.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add(&mut self, secret: &str) {
        let decoded = percent_decode_str(secret).decode_utf8_lossy();
        let forms = [secret, &decoded]
            .into_iter()
            .filter(|form| form.len() >= MIN_BYTES);
        self.0.extend(forms.map(String::from));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub(super) fn add_query(&mut self, query: &str) {
        for pair in query.split('&') {
            self.add(pair.split_once('=').map_or(pair, |(_, value)| value));
        }
    }

    /// Adds a setting's value if its name says that it is a secret.
    pub(super) fn add_setting(&mut self, name: &str, value: &str) {
        if name.contains("sas") {
            self.add_query(value);
        } else if name.contains("secret")
            || ["key", "token", "base64"]
                .iter()
                .any(|end| name.ends_with(end))
        {
            self.add(value);
        }
    }

    /// One printable line without the known secrets, or anything in a place where secrets stand.
    pub(super) fn scrub(&self, message: &str) -> String {
        let message = self.0.iter().fold(message.to_string(), |text, secret| {
            text.replace(secret, HIDDEN)
        });
        let words: Vec<String> = message.split_whitespace().map(scrub_word).collect();
        printable(words.join(" ").chars().take(MAX_CHARS).collect::<String>())
    }
}

fn scrub_word(word: &str) -> String {
    let mut word = word
        .split_once('?')
        .filter(|(_, query)| !query.is_empty())
        .map_or(word, |(url, _)| url)
        .to_string();
    if let Some((start, end)) = word
        .find("://")
        .zip(word.rfind('@'))
        .filter(|(start, end)| start < end)
    {
        word.replace_range(start + 3..=end, "");
    }
    let lower = word.to_ascii_lowercase();
    let marks = [
        "sig=",
        "signature=",
        "token=",
        "credential=",
        "key=",
        "secret=",
    ];
    match marks
        .iter()
        .filter_map(|mark| Some(lower.find(mark)? + mark.len()))
        .min()
    {
        Some(end) => format!("{}{HIDDEN}", &word[..end]),
        None => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_passwords_and_signatures_go() {
        let text = "GET https://me:pw@host/a?sv=1&x=abc failed,\n Signature=abc. Why?";
        assert_eq!(
            Secrets::default().scrub(text),
            "GET https://host/a failed, Signature=<hidden> Why?"
        );
    }

    #[test]
    fn known_secrets_go_wherever_they_stand() {
        let mut secrets = Secrets::default();
        secrets.add_setting("azure_storage_sas_key", "sp=r&sig=abc%2Bdef");
        secrets.add_setting("aws_secret_access_key", "hunter22");
        secrets.add_setting("aws_region", "eu-west-1");
        assert_eq!(
            secrets.scrub("'abc+def' or hunter22 in eu-west-1"),
            "'<hidden>' or <hidden> in eu-west-1"
        );
    }
}
