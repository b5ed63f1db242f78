//! The slices of AWS's service models that `tools/catalog.py generate` writes.
//!
//! Most of a slice describes things that an account never has. So it stays as text in the binary, and each call and
//! shape is parsed when it is first needed.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::{LazyLock, OnceLock},
};

use aws_smithy_types::date_time::Format;
use rust_embed::RustEmbed;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::catalog::Paging;

#[derive(RustEmbed)]
#[folder = "models"]
struct Files;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Model {
    pub protocol: Protocol,
    pub api_version: &'static str,
    pub service_id: String,
    #[serde(default)]
    pub json_version: String,
    #[serde(default)]
    pub target_prefix: String,
    pub query_compatible: bool,
    pub endpoint: Endpoint,
    /// Where the service is known to be served. Empty if nothing is known.
    pub regions: Vec<String>,
    pub operations: Table<Operation>,
    shapes: Table<Shape>,
}

/// Sorted by name.
#[derive(Debug)]
pub(crate) struct Table<T>(Vec<Entry<T>>);

#[derive(Debug)]
struct Entry<T> {
    name: &'static str,
    text: &'static RawValue,
    parsed: OnceLock<Box<T>>,
}

impl<T> Deserialize<'static> for Table<T> {
    fn deserialize<D: Deserializer<'static>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::deserialize(deserializer)?.into_iter();
        Ok(Self(entries.map(|(name, text)| Entry { name, text, parsed: OnceLock::new() }).collect()))
    }
}

impl<T: Deserialize<'static>> Table<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        let entry = &self.0[self.0.binary_search_by_key(&name, |entry| entry.name).ok()?];
        // The slices are part of the program, and a test parses every entry.
        let parse = || serde_json::from_str(entry.text.get()).unwrap_or_else(|error| panic!("{name}: {error}"));
        Some(entry.parsed.get_or_init(parse))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    Json,
    RestJson,
    RestXml,
    Query,
    Ec2,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Endpoint {
    /// May hold `{region}` and `{account}`.
    pub url: String,
    /// The regions that `url` does not fit.
    #[serde(default)]
    pub urls: HashMap<String, String>,
    pub signing_name: String,
    /// Where a global service is signed for.
    pub home: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Operation {
    pub method: &'static str,
    pub uri: &'static str,
    pub input: Option<Shape>,
    pub output: Option<Shape>,
    pub endpoint: Option<Box<Endpoint>>,
    pub host_prefix: Option<String>,
    #[serde(default)]
    pub checksum: bool,
    #[serde(default)]
    pub page: Paging,
}

/// A shape, or a reference to one. Either may carry the traits.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Shape {
    #[serde(rename = "type")]
    kind: Kind,
    name: &'static str,
    /// What it refers to. Empty for a plain value, which is described in place.
    shape: &'static str,
    members: Box<[Shape]>,
    member: Option<Box<Shape>>,
    key: Option<Box<Shape>>,
    value: Option<Box<Shape>>,
    payload: Option<&'static str>,
    result_wrapper: Option<&'static str>,
    location: Option<Location>,
    location_name: Option<&'static str>,
    query_name: Option<&'static str>,
    timestamp_format: Option<&'static str>,
    xml_namespace: Option<Box<Namespace>>,
    xml_attribute: bool,
    flattened: bool,
    idempotency_token: bool,
    document: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Structure,
    List,
    Map,
    Timestamp,
    Boolean,
    #[serde(alias = "long")]
    Integer,
    #[serde(alias = "double")]
    Float,
    Blob,
    #[default]
    #[serde(other)]
    String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Location {
    Uri,
    Querystring,
    Header,
    Headers,
    StatusCode,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Namespace {
    pub uri: String,
    pub prefix: Option<String>,
}

impl Model {
    pub fn of(service: &str) -> Option<&'static Self> {
        static MODELS: LazyLock<HashMap<String, OnceLock<Model>>> = LazyLock::new(|| {
            Files::iter().filter_map(|path| Some((path.strip_suffix(".json")?.to_owned(), OnceLock::new()))).collect()
        });
        let load = || {
            let file = Files::get(&format!("{service}.json")).expect("the file was listed");
            let text = match file.data {
                Cow::Borrowed(embedded) => embedded,
                Cow::Owned(read) => read.leak(),
            };
            serde_json::from_slice(text).unwrap_or_else(|error| panic!("models/{service}.json: {error}"))
        };
        Some(MODELS.get(service)?.get_or_init(load))
    }

    pub fn node<'a>(&'a self, reference: &'a Shape) -> Node<'a> {
        let shape = match reference.shape {
            "" => reference,
            name => self.shapes.get(name).expect("a slice has the shapes that it names"),
        };
        Node { model: self, reference, shape }
    }
}

/// A shape as one reference sees it: the reference's traits win.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    model: &'a Model,
    reference: &'a Shape,
    shape: &'a Shape,
}

impl<'a> Node<'a> {
    fn either<T>(self, read: impl Fn(&'a Shape) -> Option<T>) -> Option<T> {
        read(self.reference).or_else(|| read(self.shape))
    }

    fn part(self, part: &'a Option<Box<Shape>>) -> Self {
        self.model.node(part.as_deref().expect("a list or map names its parts"))
    }

    pub fn kind(self) -> Kind {
        self.shape.kind
    }

    /// The member's name in parameters and replies.
    pub fn name(self) -> &'a str {
        self.reference.name
    }

    pub fn shape_name(self) -> &'a str {
        if self.reference.shape.is_empty() { self.name() } else { self.reference.shape }
    }

    pub fn location_name(self) -> Option<&'a str> {
        self.either(|shape| shape.location_name)
    }

    pub fn wire_name(self) -> &'a str {
        self.location_name().unwrap_or(self.name())
    }

    pub fn query_name(self) -> Option<&'a str> {
        self.reference.query_name
    }

    pub fn members(self) -> impl Iterator<Item = Node<'a>> {
        self.shape.members.iter().map(|member| self.model.node(member))
    }

    pub fn element(self) -> Self {
        self.part(&self.shape.member)
    }

    pub fn key(self) -> Self {
        self.part(&self.shape.key)
    }

    pub fn value(self) -> Self {
        self.part(&self.shape.value)
    }

    pub fn payload(self) -> Option<Self> {
        let name = self.shape.payload?;
        self.members().find(|member| member.name() == name)
    }

    pub fn result_wrapper(self) -> Option<&'a str> {
        self.reference.result_wrapper
    }

    pub fn location(self) -> Option<Location> {
        self.either(|shape| shape.location)
    }

    pub fn namespace(self) -> Option<&'a Namespace> {
        self.either(|shape| shape.xml_namespace.as_deref())
    }

    pub fn time_format(self, usual: Format) -> Format {
        match self.either(|shape| shape.timestamp_format) {
            Some("iso8601") => Format::DateTime,
            Some("unixTimestamp") => Format::EpochSeconds,
            Some("rfc822") => Format::HttpDate,
            _ => usual,
        }
    }

    pub fn is_flattened(self) -> bool {
        self.reference.flattened || self.shape.flattened
    }

    pub fn is_attribute(self) -> bool {
        self.reference.xml_attribute
    }

    pub fn is_document(self) -> bool {
        self.shape.document
    }

    pub fn is_idempotency_token(self) -> bool {
        self.reference.idempotency_token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_parses_and_names_only_shapes_that_are_there() {
        for path in Files::iter() {
            let model = Model::of(path.trim_end_matches(".json")).unwrap();
            let operations = model.operations.0.iter().map(|entry| model.operations.get(entry.name).unwrap());
            let mut references: Vec<_> = operations.flat_map(|one| one.input.iter().chain(&one.output)).collect();
            for shape in model.shapes.0.iter().map(|entry| model.shapes.get(entry.name).unwrap()) {
                references.extend(&shape.members);
                references.extend([&shape.member, &shape.key, &shape.value].into_iter().filter_map(Option::as_deref));
            }
            assert!(
                references.iter().all(|one| one.shape.is_empty() || model.shapes.get(one.shape).is_some()),
                "{path}"
            );
        }
    }
}
