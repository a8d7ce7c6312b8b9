//! Hadoop's REST API in XML, which has the same fields as its JSON and is made from that.

use std::convert::Infallible;
use std::fmt::{self, Write};

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use raddle_config::{is_too_deep, xml_text};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::params::accepts;

pub const PROLOG: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
/// In JSON the field `type`, these name a subclass, which XML gives in an attribute.
const SUBCLASSES: [&str; 4] = [
    "capacityScheduler",
    "capacitySchedulerLeafQueueInfo",
    "fairScheduler",
    "fairSchedulerLeafQueueInfo",
];
const SCHEMA: &str = "http://www.w3.org/2001/XMLSchema-instance";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Xml,
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Infallible;

    /// A browser names XML among much else, and gets JSON.
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let names = |kind| accepts(&parts.headers, kind);
        Ok(if names("xml") && !names("json") && !names("html") { Self::Xml } else { Self::Json })
    }
}

pub fn respond(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/xml; charset=utf-8")], body.into()).into_response()
}

/// A JSON value as the element `name`. With no name, each of its fields is an element of its own.
pub fn from_json(json: &[u8], name: Option<&str>) -> serde_json::Result<String> {
    let (mut out, mut json) = (String::new(), serde_json::Deserializer::from_slice(json));
    Element { name, out: &mut out }.deserialize(&mut json)?;
    Ok(out)
}

/// It reads the JSON as a stream, since the order of fields matters and some repeat.
struct Element<'a> {
    name: Option<&'a str>,
    out: &'a mut String,
}

impl Element<'_> {
    fn leaf<E>(self, text: impl fmt::Display) -> Result<(), E> {
        let name = self.name.unwrap_or_default();
        let _ = write!(self.out, "<{name}>{text}</{name}>");
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Element<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Element<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.leaf("")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.leaf(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.leaf(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.leaf(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.leaf(format_args!("{value:?}"))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.leaf(xml_text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Element { name: self.name, out: self.out })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self { name, out } = self;
        out.extend(name.map(|name| format!("<{name}>")));
        let inside = out.len();
        while let Some(key) = fields.next_key::<String>()? {
            if key != "type" || out.len() > inside || name.is_none() {
                fields.next_value_seed(Element { name: Some(&key), out })?;
                continue;
            }
            match fields.next_value::<String>()? {
                kind if SUBCLASSES.contains(&&*kind) => {
                    out.insert_str(
                        inside - 1,
                        &format!(r#" xmlns:xsi="{SCHEMA}" xsi:type="{kind}""#),
                    );
                }
                kind => Element { name: Some(&key), out }.leaf(xml_text(&kind))?,
            }
        }
        out.extend(name.map(|name| format!("</{name}>")));
        Ok(())
    }
}

/// A request's body, as the JSON that says the same. Every value is a string.
pub fn to_json(body: &[u8]) -> Result<Value, String> {
    let text = std::str::from_utf8(body).map_err(|error| error.to_string())?;
    if is_too_deep(text) {
        return Err("its elements are nested too deep".into());
    }
    let document = roxmltree::Document::parse(text).map_err(|error| error.to_string())?;
    let root = document.root_element();
    Ok(match (root.tag_name().name(), value_of(root)) {
        // The one body that JSON wraps in its name.
        ("timeout", value) => Map::from_iter([("timeout".into(), value)]).into(),
        (_, value) => value,
    })
}

fn value_of(element: roxmltree::Node<'_, '_>) -> Value {
    let mut fields = Map::new();
    for child in element.children().filter(roxmltree::Node::is_element) {
        let (name, value) = (child.tag_name().name(), value_of(child));
        match fields.get_mut(name) {
            Some(Value::Array(items)) => items.push(value),
            Some(first) => *first = vec![first.take(), value].into(),
            None => _ = fields.insert(name.into(), value),
        }
    }
    match element.text().filter(|text| !text.trim().is_empty()) {
        _ if !fields.is_empty() => fields.into(),
        text => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_keep_their_order_and_repeats_and_text_stays_text() {
        let json = br#"{"q":{"type":"fairScheduler","z":[1,2.0],"a":"<\u0001","a":{},"t":{"type":"LIFETIME"}}}"#;
        let xml = format!(
            "<q xmlns:xsi=\"{SCHEMA}\" xsi:type=\"fairScheduler\"><z>1</z><z>2.0</z><a>&lt;\u{fffd}</a><a></a>\
             <t><type>LIFETIME</type></t></q>"
        );
        assert_eq!(from_json(json, None).unwrap(), xml);
    }

    #[test]
    fn a_body_reads_as_its_json_does_and_a_hostile_one_is_refused() {
        let body = b"<l><n><id>a</id><x/></n><n><id>b</id></n></l>";
        assert_eq!(to_json(body).unwrap().to_string(), r#"{"n":[{"id":"a","x":null},{"id":"b"}]}"#);
        assert!(to_json("<a>".repeat(300_000).as_bytes()).unwrap_err().contains("nested"));
        assert!(to_json(b"<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>").is_err());
    }
}
