//! Turns an HTTP reply into the values that botocore would give, or into an error.
//!
//! A reply that is not what the protocol promises is an error, never an empty result: a proxy's page must not pass for
//! an empty listing.

use aws_smithy_types::date_time::Format;
use http::HeaderMap;
use serde_json::{Map, Value};

use super::{
    CallError, Fault,
    model::{Kind, Location, Model, Node, Operation, Protocol},
    request, xml,
};

pub(super) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn read(&self, model: &Model, operation: &Operation) -> Result<Value, CallError> {
        if self.status >= 300 {
            return Err(self.error());
        }
        let Some(output) = operation.output.as_ref().map(|output| model.node(output)) else {
            return Ok(Map::new().into());
        };
        let mut result = match output.payload() {
            Some(payload) if matches!(payload.kind(), Kind::String | Kind::Blob) => {
                Value::from_iter([(payload.name(), self.body.as_str())])
            }
            Some(payload) => Value::from_iter([(payload.name(), self.body(model, operation, payload)?)]),
            None => self.body(model, operation, output)?,
        };
        for member in output.members() {
            let value = match member.location() {
                Some(Location::Header) => self.header(member.wire_name()).map(|text| scalar(member, text)),
                Some(Location::StatusCode) => Some(self.status.into()),
                _ => None,
            };
            if let Some(value) = value {
                result[member.name()] = value;
            }
        }
        Ok(result)
    }

    fn body(&self, model: &Model, operation: &Operation, node: Node<'_>) -> Result<Value, CallError> {
        let body = self.body.trim();
        let is_xml_listing = model.protocol == Protocol::RestXml && operation.method == "GET";
        if body.is_empty() && !is_xml_listing && !matches!(model.protocol, Protocol::Query | Protocol::Ec2) {
            return Ok(Map::new().into());
        }
        if matches!(model.protocol, Protocol::Json | Protocol::RestJson) {
            return match serde_json::from_str(body).map_err(unreadable)? {
                Value::Null => Ok(Map::new().into()),
                value if is_exception(&value["__type"]) || is_exception(&value["Output"]["__type"]) => {
                    Err(self.error())
                }
                value @ Value::Object(_) => Ok(json(node, value)),
                _ => Err(unreadable("it is not an object")),
            };
        }
        let document = roxmltree::Document::parse(body).map_err(unreadable)?;
        let root = document.root_element();
        match (root.tag_name().name(), node.result_wrapper()) {
            ("Error" | "ErrorResponse" | "Response", _) => Err(self.error()),
            (name, _) if name.ends_with("Exception") => Err(unreadable(name)),
            (name, _) if model.protocol == Protocol::Ec2 && !name.ends_with("Response") => Err(unreadable(name)),
            ("html" | "HTML", _) => Err(unreadable("it is a web page")),
            // S3's one reply whose root is the member itself.
            (name @ "LocationConstraint", _) => Ok(Value::from_iter([(name, root.text())])),
            (_, Some(wrapper)) if node.members().next().is_some() => {
                Ok(xml::read(node, xml::child(root, wrapper).ok_or_else(|| unreadable(format!("no {wrapper}")))?))
            }
            _ => Ok(xml::read(node, root)),
        }
    }

    /// Goes by what the body is, as a gateway may answer in another format than the service behind it.
    fn error(&self) -> CallError {
        let json: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let xml = roxmltree::Document::parse(self.body.trim()).ok();
        let field = |names: &[&str]| {
            let in_xml = |name| xml.as_ref()?.descendants().find(|node| node.tag_name().name() == name)?.text();
            names.iter().find_map(|&name| json[name].as_str().or_else(|| in_xml(name)))
        };
        let named = self.header("x-amzn-errortype").or_else(|| field(&["__type", "code", "Code"])).unwrap_or_default();
        let code = named.split(':').next().and_then(|name| name.rsplit('#').next()).unwrap_or_default();
        let status = format!("HTTP {}", self.status);
        let message = field(&["message", "Message", "errorMessage"]).unwrap_or(&status);
        match self.header("x-amzn-query-error").and_then(|header| header.split(';').next()) {
            Some(old) => CallError { other_code: code.to_owned(), ..CallError::answered(self.status, old, message) },
            None => CallError::answered(self.status, code, message),
        }
    }
}

fn is_exception(name: &Value) -> bool {
    name.as_str().is_some_and(|name| name.ends_with("Exception"))
}

fn json(node: Node<'_>, value: Value) -> Value {
    match (node.kind(), value) {
        (Kind::Structure, Value::Object(mut table)) if !node.is_document() => {
            let found = node.members().filter_map(|member| Some((member, table.remove(member.wire_name())?)));
            found.filter(|(_, one)| !one.is_null()).map(|(member, one)| (member.name(), json(member, one))).collect()
        }
        (Kind::List, Value::Array(list)) => list.into_iter().map(|one| json(node.element(), one)).collect(),
        (Kind::Map, Value::Object(map)) => map.into_iter().map(|(key, one)| (key, json(node.value(), one))).collect(),
        (Kind::Timestamp, value) => rfc_3339(value),
        (_, value) => value,
    }
}

pub(super) fn scalar(node: Node<'_>, text: &str) -> Value {
    match node.kind() {
        Kind::Boolean => text.trim().eq_ignore_ascii_case("true").into(),
        Kind::Integer => text.trim().parse::<i64>().map_or(Value::Null, Value::from),
        Kind::Float => text.trim().parse::<f64>().map_or(Value::Null, Value::from),
        Kind::Timestamp => rfc_3339(text.trim().into()),
        _ => text.into(),
    }
}

fn rfc_3339(value: Value) -> Value {
    request::time(&value).and_then(|time| time.fmt(Format::DateTime).ok()).map_or(value, Value::String)
}

fn unreadable(reason: impl std::fmt::Display) -> CallError {
    CallError::new(Fault::Unavailable, format!("the reply cannot be read: {reason}"))
}
