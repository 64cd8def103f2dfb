//! Picks single elements out of a server's reply.
//!
//! The reply may be cut short, be a proxy's page of HTML, or be no markup at all. So nothing here
//! fails: what does not parse is passed over.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

/// The text of the first element of this name.
pub(super) fn text_of(xml: &[u8], name: &str) -> Option<String> {
    let mut scanner = Scanner::new(xml);
    if !scanner.skip_to(name) {
        return None;
    }
    scanner.text()
}

pub(super) fn has_element(xml: &[u8], name: &str) -> bool {
    Scanner::new(xml).skip_to(name)
}

/// The reply with new texts, which must need no escaping, in the elements of these names.
pub(super) fn replace_texts(xml: &[u8], names: &[&str], change: fn(&str) -> String) -> Vec<u8> {
    let mut changed = Vec::new();
    let mut copied = 0;
    let mut scanner = Scanner::new(xml);
    while let Some(tag) = scanner.next_tag() {
        let start = xml.len() - scanner.rest().len();
        let is_named = |name: &&str| tag.name().as_ref() == name.as_bytes();
        if names.iter().any(is_named)
            && let Some(text) = scanner.text()
        {
            changed.extend(&xml[copied..start]);
            changed.extend(change(&text).bytes());
            copied = xml.len() - scanner.rest().len();
        }
    }
    changed.extend(&xml[copied..]);
    changed
}

/// Goes from one start tag to the next, however they are nested.
pub(crate) struct Scanner<'a> {
    reader: Reader<&'a [u8]>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(xml: &'a [u8]) -> Self {
        let mut reader = Reader::from_reader(xml);
        let config = reader.config_mut();
        config.allow_dangling_amp = true;
        config.allow_unmatched_ends = true;
        config.check_end_names = false;
        Self { reader }
    }

    pub(crate) fn next_tag(&mut self) -> Option<BytesStart<'a>> {
        loop {
            let rest = self.rest();
            match self.reader.read_event() {
                Ok(Event::Eof) => return None,
                Ok(Event::Start(tag)) if !tag.contains(&b'<') => return Some(tag),
                // That `<` began no tag, and may have swallowed one that does.
                Ok(Event::Start(_)) | Err(_) => *self = Self::new(rest.get(1..)?),
                Ok(_) => {}
            }
        }
    }

    /// The unescaped text up to the next tag, or `None` if the reply ends within it.
    pub(crate) fn text(&mut self) -> Option<String> {
        let mut text = String::new();
        while !self.is_at_tag() {
            match self.reader.read_event().ok()? {
                Event::Text(part) => text.push_str(&String::from_utf8_lossy(&part)),
                Event::CData(part) => text.push_str(&String::from_utf8_lossy(&part)),
                Event::GeneralRef(reference) => push_unescaped(&mut text, &reference),
                _ => return None,
            }
        }
        Some(text)
    }

    /// Says whether there is a start tag of this name.
    fn skip_to(&mut self, name: &str) -> bool {
        while let Some(tag) = self.next_tag() {
            if tag.name().as_ref() == name.as_bytes() {
                return true;
            }
        }
        false
    }

    fn rest(&self) -> &'a [u8] {
        self.reader.get_ref()
    }

    fn is_at_tag(&self) -> bool {
        self.rest().starts_with(b"<") && !self.rest().starts_with(b"<![CDATA[")
    }
}

/// A reference that XML does not know stays as it was written.
fn push_unescaped(text: &mut String, reference: &BytesRef<'_>) {
    let name = String::from_utf8_lossy(reference);
    if let Ok(Some(character)) = reference.resolve_char_ref() {
        text.push(character);
    } else if let Some(entity) = resolve_xml_entity(&name) {
        text.push_str(entity);
    } else {
        text.push_str(&format!("&{name};"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(xml: &str) -> Option<String> {
        text_of(xml.as_bytes(), "Code")
    }

    #[test]
    fn text_is_unescaped() {
        for (written, meant) in [
            ("a &amp; b &lt;&#x41;&#66;&quot;", "a & b <AB\""),
            ("<![CDATA[a<b]]>c", "a<bc"),
            ("/a?b=1&c=2 &nbsp; &#xD800;&", "/a?b=1&c=2 &nbsp; &#xD800;&"),
            ("", ""),
        ] {
            let xml = format!("\u{feff}<?xml version='1.0'?><Error><Code>{written}</Code></Error>");
            assert_eq!(code(&xml).unwrap(), meant);
        }
    }

    #[test]
    fn only_the_named_texts_are_replaced() {
        let xml = b"<a><Key>b &amp; c</Key><KeyCount>d</KeyCount><Key></Key><Key>cut";
        let changed = replace_texts(xml, &["Key"], |text| text.len().to_string());
        let expected = b"<a><Key>5</Key><KeyCount>d</KeyCount><Key>0</Key><Key>cut";
        assert_eq!(changed, expected);
    }

    #[test]
    fn a_reply_that_is_cut_short_gives_the_texts_that_are_whole() {
        let xml = "<Error><Code>SlowDown</Code><Message>Wait.</Message></Error>";
        let whole_from = "<Error><Code>SlowDown<".len();
        for end in 0..=xml.len() {
            let expected = (end >= whole_from).then_some("SlowDown");
            assert_eq!(code(&xml[..end]).as_deref(), expected, "{}", &xml[..end]);
        }
    }

    #[test]
    fn what_is_not_xml_is_passed_over() {
        for before in [
            "",
            "Bad Gateway: ",
            "1 < 2 ",
            "<",
            "</unopened>",
            "<!DOCTYPE html><p class=it's>a<br>&copy",
            "<!-- unclosed",
            "<!? ",
        ] {
            assert!(!has_element(before.as_bytes(), "Code"), "{before}");
            let xml = format!("{before}<Code>A</Code>");
            assert_eq!(code(&xml).as_deref(), Some("A"), "{xml}");
        }
        assert_eq!(
            text_of(b"\xff<Code>\xe9</Code>", "Code").unwrap(),
            "\u{fffd}"
        );
    }
}
