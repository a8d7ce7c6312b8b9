//! The elements of the allocation file, read so that each problem names its element and line.

use std::collections::HashSet;
use std::path::Path;

use raddle_types::text::head;
use roxmltree::Node;

use crate::file::{XmlFile, text_of, trim};
use crate::{Origin, Problem, Reader};

pub(super) struct Element {
    pub(super) name: String,
    attributes: Vec<(String, String)>,
    /// Untrimmed, and empty if it has children.
    pub(super) text: String,
    pub(super) children: Vec<Element>,
    pub(super) origin: Origin,
}

impl Element {
    pub(super) fn from_file(path: &Path) -> Result<Self, Problem> {
        let file = XmlFile::read(path)?;
        let document = file.parse()?;
        let top = document.root_element();
        if top.tag_name().name() != "allocations" {
            let message = "is not an allocation file; its outermost element must be <allocations>";
            return Err(file.problem(top, message));
        }
        Ok(Self::new(&file, top))
    }

    fn new(file: &XmlFile<'_>, node: Node<'_, '_>) -> Self {
        let children = node.children().filter(Node::is_element);
        let children = Vec::from_iter(children.map(|child| Self::new(file, child)));
        Self {
            name: node.tag_name().name().into(),
            attributes: node.attributes().map(|it| (it.name().into(), it.value().into())).collect(),
            text: if children.is_empty() { text_of(node) } else { String::new() },
            children,
            origin: Origin::file(file.path, Some(file.line(node))),
        }
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(it, _)| it == name).map(|(_, value)| trim(value))
    }

    /// Such as "fair-scheduler.xml:12". It is shown to users, who need no folder.
    pub(super) fn place(&self) -> String {
        match &self.origin {
            Origin::File { path, line } => {
                Origin::file(Path::new(path.file_name().unwrap_or_default()), *line).to_string()
            }
            other => other.to_string(),
        }
    }
}

/// The settings of one queue, of one user, or of the file's top level.
pub(super) struct Section<'a> {
    /// Such as " of root.a". Empty for the top level.
    of: String,
    children: Vec<&'a Element>,
    known: HashSet<&'static str>,
}

impl<'a> Section<'a> {
    /// As in Hadoop, one queue may be described in several elements.
    pub(super) fn new(owner: &str, elements: &[&'a Element]) -> Self {
        Self {
            of: if owner.is_empty() { String::new() } else { format!(" of {owner}") },
            children: elements.iter().flat_map(|element| &element.children).collect(),
            known: HashSet::new(),
        }
    }

    /// `names` are the spellings of one element.
    pub(super) fn all(&mut self, names: &[&'static str]) -> Vec<&'a Element> {
        self.known.extend(names);
        self.children.iter().copied().filter(|it| names.contains(&&*it.name)).collect()
    }

    /// As in Hadoop, the last counts.
    pub(super) fn one(
        &mut self,
        reader: &mut Reader<'_>,
        names: &[&'static str],
    ) -> Option<&'a Element> {
        let mut all = self.all(names);
        let last = all.pop()?;
        for earlier in all.into_iter().filter(|it| it.text != last.text) {
            let message =
                format!("has no effect, since it is set again at {}; remove one", last.place());
            self.warn(reader, earlier, message);
        }
        Some(last)
    }

    /// `parse` gets the trimmed text. Its error completes "use ...".
    pub(super) fn value<T>(
        &mut self,
        reader: &mut Reader<'_>,
        names: &[&'static str],
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Set<'a, T>> {
        let element = self.one(reader, names)?;
        let text = trim(&element.text);
        let value = parse(text).map_err(|wanted| {
            self.error(
                reader,
                element,
                format!("{:?} is not valid; use {wanted}", head(text, 200)),
            );
        });
        Some(Set {
            value: value.ok()?,
            name: format!("{} ({})", self.key(element), element.place()),
            element,
        })
    }

    fn key(&self, element: &Element) -> String {
        format!("{}{}", head(&element.name, 100), self.of)
    }

    pub(super) fn error(
        &self,
        reader: &mut Reader<'_>,
        element: &Element,
        message: impl Into<String>,
    ) {
        reader.report(Problem::error(element.origin.clone(), &self.key(element), message));
    }

    pub(super) fn warn(
        &self,
        reader: &mut Reader<'_>,
        element: &Element,
        message: impl Into<String>,
    ) {
        reader.report(Problem::warning(element.origin.clone(), &self.key(element), message));
    }

    /// Call it last.
    pub(super) fn report_unknown(&self, reader: &mut Reader<'_>) {
        for element in self.children.iter().filter(|it| !self.known.contains(&*it.name)) {
            let name = head(&element.name, 100).to_lowercase();
            let distances =
                self.known.iter().map(|it| (strsim::osa_distance(&name, &it.to_lowercase()), it));
            let message = match distances.min().filter(|(slips, _)| *slips <= 2) {
                Some((_, meant)) => {
                    format!("has no effect, in Hadoop either; did you mean {meant}?")
                }
                None => "has no effect here, in Hadoop either; remove it".into(),
            };
            self.warn(reader, element, message);
        }
    }
}

/// A value that the file sets.
#[derive(Clone)]
pub(super) struct Set<'a, T> {
    pub(super) value: T,
    /// Such as "maxResources of root.a (fair-scheduler.xml:12)".
    pub(super) name: String,
    pub(super) element: &'a Element,
}
