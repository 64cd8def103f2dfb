//! Redacts secrets from messages that others wrote.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;
use shardpack_runtime::printable;

use super::variables::Variables;

const HIDDEN: &str = "<hidden>";
/// Shorter values are no secrets, and hiding them would garble ordinary words.
const MIN_BYTES: usize = 6;
const MAX_CHARS: usize = 400;
/// How the names of secret settings end.
const SECRET_ENDINGS: [&str; 3] = ["key", "token", "base64"];
/// Whatever follows one of these in a word is hidden.
const SECRET_MARKS: [&str; 6] = [
    "sig=",
    "signature=",
    "token=",
    "credential=",
    "key=",
    "secret=",
];

/// Whether a setting of this name holds a secret.
pub(super) fn is_secret(name: &str) -> bool {
    let ends_as_secret = SECRET_ENDINGS.iter().any(|end| name.ends_with(end));
    name.contains("sas") || name.contains("secret") || ends_as_secret
}

/// The secrets that a store was given.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The longest come first, since one may hold another.
    values: Vec<String>,
    origin: Option<String>,
}

impl Secrets {
    pub(super) fn add(&mut self, secret: &str) {
        let decoded = percent_decode_str(secret).decode_utf8_lossy();
        for form in [secret, &decoded] {
            if form.len() >= MIN_BYTES {
                self.values.push(form.into());
            }
        }
        self.values.sort_by_key(|secret| Reverse(secret.len()));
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
        } else if is_secret(name) {
            self.add(value);
        }
    }

    /// Looks for the option or the variable that gave the longest of them.
    pub(super) fn find_origin(&mut self, options: &Variables, env: &Variables) {
        let Some(secret) = self.values.first() else {
            return;
        };
        if let Some(key) = options.name_holding(secret) {
            self.origin = Some(format!("the storage option {key}"));
        } else if let Some(name) = env.name_holding(secret) {
            self.origin = Some(format!("the variable {}", printable(name)));
        }
    }

    /// Where the user has put them.
    pub(crate) fn origin(&self) -> String {
        let elsewhere = "credentials in the URL, a profile or a key file";
        self.origin.as_deref().unwrap_or(elsewhere).into()
    }

    /// One printable line without the known secrets, or anything in a place where secrets stand.
    pub(crate) fn redact(&self, message: &str) -> String {
        let mut message = message.to_owned();
        for secret in &self.values {
            message = message.replace(secret, HIDDEN);
        }
        let words: Vec<String> = message.split_whitespace().map(redact_word).collect();
        let line: String = words.join(" ").chars().take(MAX_CHARS).collect();
        printable(line)
    }
}

/// Takes out a URL's query, its user and password, and whatever follows a secret's name.
fn redact_word(word: &str) -> String {
    let mut word = match word.split_once('?') {
        Some((url, query)) if !query.is_empty() => url.to_owned(),
        _ => word.to_owned(),
    };
    if let Some(scheme_end) = word.find("://")
        && let Some(user_end) = word.rfind('@')
        && scheme_end < user_end
    {
        word.replace_range(scheme_end + "://".len()..=user_end, "");
    }
    let lower = word.to_ascii_lowercase();
    let end_of = |mark: &str| Some(lower.find(mark)? + mark.len());
    if let Some(secret_start) = SECRET_MARKS.into_iter().filter_map(end_of).min() {
        word.replace_range(secret_start.., HIDDEN);
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_passwords_and_signatures_go() {
        let text = "GET https://me:pw@host/a?sv=1&x=abc failed,\n Signature=abc. Why?";
        assert_eq!(
            Secrets::default().redact(text),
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
            secrets.redact("'abc+def' or hunter22 in eu-west-1"),
            "'<hidden>' or <hidden> in eu-west-1"
        );
    }
}
