//! The slices of AWS's service models that `tools/catalog.py generate` writes.

use std::{
    collections::HashMap,
    sync::{LazyLock, OnceLock},
};

use aws_smithy_types::date_time::Format;
use rust_embed::RustEmbed;
use serde::Deserialize;

use crate::catalog::Paging;

#[derive(RustEmbed)]
#[folder = "models"]
struct Files;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Model {
    pub protocol: Protocol,
    pub api_version: String,
    pub service_id: String,
    #[serde(default)]
    pub json_version: String,
    #[serde(default)]
    pub target_prefix: String,
    pub query_compatible: bool,
    pub endpoint: Endpoint,
    /// Where the service is known to be served. Empty if nothing is known.
    pub regions: Vec<String>,
    pub operations: HashMap<String, Operation>,
    shapes: HashMap<String, Shape>,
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
    pub method: String,
    pub uri: String,
    pub input: Option<Shape>,
    pub output: Option<Shape>,
    pub endpoint: Option<Endpoint>,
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
    name: String,
    shape: String,
    members: Vec<Shape>,
    member: Option<Box<Shape>>,
    key: Option<Box<Shape>>,
    value: Option<Box<Shape>>,
    payload: Option<String>,
    result_wrapper: Option<String>,
    location: Option<Location>,
    location_name: Option<String>,
    query_name: Option<String>,
    timestamp_format: Option<String>,
    xml_namespace: Option<Namespace>,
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
            serde_json::from_slice(&file.data).unwrap_or_else(|error| panic!("models/{service}.json: {error}"))
        };
        Some(MODELS.get(service)?.get_or_init(load))
    }

    pub fn node<'a>(&'a self, reference: &'a Shape) -> Node<'a> {
        Node { model: self, reference, shape: &self.shapes[&reference.shape] }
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
        &self.reference.name
    }

    pub fn shape_name(self) -> &'a str {
        &self.reference.shape
    }

    pub fn location_name(self) -> Option<&'a str> {
        self.either(|shape| shape.location_name.as_deref())
    }

    pub fn wire_name(self) -> &'a str {
        self.location_name().unwrap_or(self.name())
    }

    pub fn query_name(self) -> Option<&'a str> {
        self.reference.query_name.as_deref()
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
        let name = self.shape.payload.as_deref()?;
        self.members().find(|member| member.name() == name)
    }

    pub fn result_wrapper(self) -> Option<&'a str> {
        self.reference.result_wrapper.as_deref()
    }

    pub fn location(self) -> Option<Location> {
        self.either(|shape| shape.location)
    }

    pub fn namespace(self) -> Option<&'a Namespace> {
        self.either(|shape| shape.xml_namespace.as_ref())
    }

    pub fn time_format(self, usual: Format) -> Format {
        match self.either(|shape| shape.timestamp_format.as_deref()) {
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
