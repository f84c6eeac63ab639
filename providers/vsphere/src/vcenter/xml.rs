//! Writing and reading SOAP's XML.

use std::fmt::{self, Display};

use quick_xml::{Reader, escape::escape, events::Event};

/// Several times the nesting of any reply. The parser recurses, so there has to be a limit.
const DEEPEST: usize = 64;

/// A reference to a managed object, such as `VirtualMachine` `vm-42`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct Ref {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) id: String,
}

impl Ref {
    pub(crate) fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.into(), id: id.into() }
    }
}

/// A sequence of elements. vCenter wants them in the order of its schema. Every value is escaped.
#[derive(Clone, Default)]
#[must_use]
pub(crate) struct Xml(String);

impl Xml {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// The start of a method's arguments.
    pub(crate) fn on(this: &Ref) -> Self {
        Self::new().refer("_this", this)
    }

    pub(crate) fn text(self, name: &str, value: impl Display) -> Self {
        self.push(format_args!("<{name}>{}</{name}>", escape(value.to_string())))
    }

    pub(crate) fn refer(self, name: &str, Ref { kind, id }: &Ref) -> Self {
        self.push(format_args!(
            r#"<{name} type="{}">{}</{name}>"#,
            escape(kind.as_str()),
            escape(id.as_str())
        ))
    }

    pub(crate) fn nest(self, name: &str, inner: Self) -> Self {
        self.push(format_args!("<{name}>{inner}</{name}>"))
    }

    /// For a subtype of what the schema has in this place.
    pub(crate) fn typed(self, name: &str, kind: &str, inner: Self) -> Self {
        self.push(format_args!(r#"<{name} xsi:type="{kind}">{inner}</{name}>"#))
    }

    /// The ID of a disk or a snapshot.
    pub(crate) fn id(self, name: &str, id: &str) -> Self {
        self.nest(name, Self::new().text("id", id))
    }

    pub(crate) fn each<T>(
        self,
        items: impl IntoIterator<Item = T>,
        add: impl FnMut(Self, T) -> Self,
    ) -> Self {
        items.into_iter().fold(self, add)
    }

    fn push(mut self, markup: fmt::Arguments<'_>) -> Self {
        self.0 += &markup.to_string();
        self
    }
}

impl Display for Xml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Element {
    pub(crate) name: String,
    /// The type of object that it refers to, or else its own `xsi:type`.
    pub(crate) kind: String,
    pub(crate) text: String,
    pub(crate) children: Vec<Element>,
}

impl Element {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok().filter(|text| is_shallow(text))?;
        Some(Self::of(roxmltree::Document::parse(text).ok()?.root_element()))
    }

    fn of(node: roxmltree::Node<'_, '_>) -> Self {
        let types = node.attributes().filter(|attribute| attribute.name() == "type");
        let kind = types.min_by_key(|attribute| attribute.namespace().is_some());
        Self {
            name: node.tag_name().name().into(),
            kind: kind.and_then(|kind| kind.value().rsplit(':').next()).unwrap_or_default().into(),
            text: node.text().unwrap_or_default().trim().into(),
            children: node.children().filter(roxmltree::Node::is_element).map(Self::of).collect(),
        }
    }

    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first at a path such as `config/id/id`.
    pub(crate) fn at(&self, path: &str) -> Option<&Self> {
        path.split('/')
            .try_fold(self, |element, name| element.children.iter().find(|child| child.name == name))
    }

    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        Some(self.at(path)?.text.as_str()).filter(|text| !text.is_empty())
    }

    pub(crate) fn number(&self, path: &str) -> Option<u64> {
        self.text(path)?.parse().ok()
    }

    pub(crate) fn flag(&self, path: &str) -> Option<bool> {
        self.text(path).map(|text| matches!(text, "true" | "1"))
    }

    pub(crate) fn reference(&self, path: &str) -> Option<Ref> {
        self.at(path).map(|element| Ref::new(&element.kind, &element.text))
    }
}

fn is_shallow(text: &str) -> bool {
    let (mut reader, mut depth) = (Reader::from_str(text), 0_usize);
    while depth <= DEEPEST {
        match reader.read_event() {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) => return true,
            Ok(_) => {}
            Err(_) => break,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let awkward = r#"</a>&amp;"'<b>"#;
        let xml = Xml::new().nest("root", Xml::on(&Ref::new(awkward, awkward)).text("a", awkward));
        let root = Element::parse(xml.to_string().as_bytes()).unwrap();
        assert_eq!(
            (root.text("a"), root.reference("_this")),
            (Some(awkward), Some(Ref::new(awkward, awkward)))
        );
    }

    #[test]
    fn deep_nesting_and_entities_are_refused() {
        assert!(Element::parse(["<a>", "</a>"].map(|tag| tag.repeat(100_000)).concat().as_bytes()).is_none());
        assert!(Element::parse(br#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#).is_none());
    }
}
