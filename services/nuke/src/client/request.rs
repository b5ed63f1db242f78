//! Turns parameters into an HTTP request, in each of AWS's protocols.

use aws_smithy_types::{DateTime, date_time::Format};
use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use super::{
    CallError, Fault,
    model::{Kind, Location, Model, Node, Operation, Protocol},
    xml,
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

type Pairs = Vec<(String, String)>;

/// A request that has no host or signature yet.
#[derive(Debug, Default)]
pub(super) struct Request {
    /// The path and query.
    pub target: String,
    pub headers: Pairs,
    pub body: Vec<u8>,
}

impl Request {
    pub fn build(model: &Model, name: &str, operation: &Operation, params: &Value) -> Result<Self, CallError> {
        let input = operation.input.as_ref().map(|input| model.node(input));
        let params = &with_tokens(input, params);
        let mut request = Self { target: operation.uri.to_owned(), ..Self::default() };
        match (model.protocol, input) {
            (Protocol::Query | Protocol::Ec2, _) => {
                let mut form = vec![("Action".into(), name.into()), ("Version".into(), model.api_version.into())];
                input.map(|input| add_to_form(&mut form, model.protocol, input, params, "")).transpose()?;
                request.set_body("application/x-www-form-urlencoded; charset=utf-8", encode_pairs(&form));
            }
            (Protocol::Json, _) => {
                let body = input.map_or(Ok(Map::new().into()), |input| json(input, params))?;
                request.set_body(&format!("application/x-amz-json-{}", model.json_version), body.to_string());
                request.header("x-amz-target", format!("{}.{name}", model.target_prefix));
            }
            (Protocol::RestJson | Protocol::RestXml, Some(input)) => {
                request.bind(input, params)?;
                request.add_rest_body(model.protocol, input, params)?;
            }
            (Protocol::RestJson | Protocol::RestXml, None) => {}
        }
        if operation.checksum {
            let checksum = BASE64_STANDARD.encode(crc32fast::hash(&request.body).to_be_bytes());
            request.header("x-amz-checksum-crc32", checksum);
        }
        if model.query_compatible {
            request.header("x-amzn-query-mode", "true");
        }
        // Headers that these need, and that their models do not mention.
        match model.service_id.as_str() {
            "API Gateway" => request.header("accept", "application/json"),
            "S3" if operation.checksum => request.header("x-amz-sdk-checksum-algorithm", "CRC32"),
            _ => {}
        }
        Ok(request)
    }

    fn header(&mut self, name: &str, value: impl Into<String>) {
        self.headers.push((name.to_lowercase(), value.into()));
    }

    fn set_body(&mut self, content_type: &str, body: String) {
        self.header("content-type", content_type);
        self.body = body.into_bytes();
    }

    /// Puts the members that belong in the path, query and headers there.
    fn bind(&mut self, input: Node<'_>, params: &Value) -> Result<(), CallError> {
        let mut query = Pairs::new();
        for (member, value) in given(input, params)? {
            let name = member.wire_name();
            match (member.location(), member.kind()) {
                (Some(Location::Uri), _) => self.fill_label(name, &scalar(member, value, Format::DateTime)?)?,
                (Some(Location::Querystring), Kind::Map) => {
                    for (key, value) in entries(member, value)? {
                        let values = scalars(member.value(), value, Format::DateTime)?;
                        query.extend(values.into_iter().map(|value| (key.clone(), value)));
                    }
                }
                (Some(Location::Querystring), _) => {
                    query.extend(scalars(member, value, Format::DateTime)?.into_iter().map(|one| (name.into(), one)));
                }
                (Some(Location::Header), _) => self.header(name, scalars(member, value, Format::HttpDate)?.join(",")),
                (Some(Location::Headers), _) => {
                    for (key, value) in entries(member, value)? {
                        self.header(&format!("{name}{key}"), scalar(member.value(), value, Format::HttpDate)?);
                    }
                }
                (Some(Location::StatusCode) | None, _) => {}
            }
        }
        if self.target.contains('{') {
            return Err(invalid(format!("a parameter is missing from {}", self.target)));
        }
        if !query.is_empty() {
            self.target.push(if self.target.contains('?') { '&' } else { '?' });
            self.target += &encode_pairs(&query);
        }
        Ok(())
    }

    fn fill_label(&mut self, name: &str, value: &str) -> Result<(), CallError> {
        // URLs lose their dot segments on the way, and the call would then name something else.
        let is_dots = |segment: &str| matches!(segment, "." | "..");
        if value.is_empty() || is_dots(value) {
            return Err(invalid(format!("{name} cannot be {value:?} in a URL")));
        }
        let greedy = if value.split('/').any(is_dots) { encode(value) } else { value.split('/').map(encode).join("/") };
        self.target = self.target.replace(&format!("{{{name}}}"), &encode(value));
        self.target = self.target.replace(&format!("{{{name}+}}"), &greedy);
        Ok(())
    }

    fn add_rest_body(&mut self, protocol: Protocol, input: Node<'_>, params: &Value) -> Result<(), CallError> {
        let (node, value) = input.payload().map_or((input, params), |payload| (payload, &params[payload.name()]));
        let is_in_body = |member: Node<'_>| member.location().is_none();
        match (node.kind(), protocol) {
            (Kind::String | Kind::Blob, _) if value.is_null() => {}
            (Kind::String | Kind::Blob, _) => self.body = scalar(node, value, Format::DateTime)?.into_bytes(),
            (_, Protocol::RestJson) if input.members().any(is_in_body) => {
                let body = if value.is_null() { Map::new().into() } else { json(node, value)? };
                self.set_body("application/json", body.to_string());
            }
            (_, Protocol::RestXml) if given(input, params)?.into_iter().any(|(member, _)| is_in_body(member)) => {
                let mut body = String::new();
                xml::write(&mut body, node, node.location_name().unwrap_or(node.shape_name()), value)?;
                self.body = body.into_bytes();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Fills in idempotency tokens, once for all of a call's attempts.
fn with_tokens<'a>(input: Option<Node<'_>>, params: &'a Value) -> std::borrow::Cow<'a, Value> {
    let mut params = std::borrow::Cow::Borrowed(params);
    for member in input.into_iter().flat_map(Node::members) {
        if member.is_idempotency_token() && params.is_object() && params[member.name()].is_null() {
            let hex = format!("{:032x}", rand::random::<u128>());
            let uuid = format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
            params.to_mut()[member.name()] = uuid.into();
        }
    }
    params
}

fn add_to_form(form: &mut Pairs, protocol: Protocol, node: Node<'_>, value: &Value, at: &str) -> Result<(), CallError> {
    match node.kind() {
        Kind::Structure => {
            for (member, value) in given(node, value)? {
                let mut name = member.query_name().unwrap_or(member.wire_name()).to_owned();
                if protocol == Protocol::Ec2 && member.query_name().is_none() {
                    name[..1].make_ascii_uppercase();
                } else if protocol == Protocol::Query && member.kind() == Kind::List && member.is_flattened() {
                    name = member.element().location_name().map_or(name, str::to_owned);
                }
                add_to_form(form, protocol, member, value, &if at.is_empty() { name } else { format!("{at}.{name}") })?;
            }
        }
        Kind::List => {
            let list = elements(node, value)?;
            if list.is_empty() && protocol == Protocol::Query {
                form.push((at.to_owned(), String::new()));
            }
            let at = match protocol == Protocol::Ec2 || node.is_flattened() {
                true => at.to_owned(),
                false => format!("{at}.{}", node.element().location_name().unwrap_or("member")),
            };
            for (number, value) in (1..).zip(list) {
                add_to_form(form, protocol, node.element(), value, &format!("{at}.{number}"))?;
            }
        }
        Kind::Map => {
            let at = if node.is_flattened() { at.to_owned() } else { format!("{at}.entry") };
            for (number, (key, value)) in (1..).zip(entries(node, value)?) {
                form.push((format!("{at}.{number}.{}", node.key().location_name().unwrap_or("key")), key.clone()));
                let at = format!("{at}.{number}.{}", node.value().location_name().unwrap_or("value"));
                add_to_form(form, protocol, node.value(), value, &at)?;
            }
        }
        _ => form.push((at.to_owned(), scalar(node, value, Format::DateTime)?)),
    }
    Ok(())
}

fn json(node: Node<'_>, value: &Value) -> Result<Value, CallError> {
    match node.kind() {
        Kind::Structure if !node.is_document() => {
            let in_body = given(node, value)?.into_iter().filter(|(member, _)| member.location().is_none());
            in_body.map(|(member, value)| Ok((member.wire_name(), json(member, value)?))).collect()
        }
        Kind::List => elements(node, value)?.into_iter().map(|value| json(node.element(), value)).collect(),
        Kind::Map => entries(node, value)?.iter().map(|(key, value)| Ok((key, json(node.value(), value)?))).collect(),
        Kind::Timestamp => {
            let text = scalar(node, value, Format::EpochSeconds)?;
            Ok(text.parse().map_or(Value::String(text), Value::Number))
        }
        Kind::String => Ok(scalar(node, value, Format::DateTime)?.into()),
        _ => Ok(value.clone()),
    }
}

/// The members that have a value, in the model's order. A misspelt parameter is an error: left out, it might widen
/// what a call applies to.
pub(super) fn given<'a, 'v>(node: Node<'a>, value: &'v Value) -> Result<Vec<(Node<'a>, &'v Value)>, CallError> {
    let table = entries(node, value)?;
    let known: Vec<_> = node.members().filter_map(|member| Some((member, table.get(member.name())?))).collect();
    if let Some(unknown) = table.keys().find(|key| !known.iter().any(|(member, _)| member.name() == *key)) {
        return Err(invalid(format!("{} has no member {unknown}", node.shape_name())));
    }
    Ok(known.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

pub(super) fn entries<'v>(node: Node<'_>, value: &'v Value) -> Result<&'v Map<String, Value>, CallError> {
    value.as_object().ok_or_else(|| invalid(format!("{} takes an object", node.shape_name())))
}

pub(super) fn elements<'v>(node: Node<'_>, value: &'v Value) -> Result<Vec<&'v Value>, CallError> {
    let list = value.as_array().ok_or_else(|| invalid(format!("{} takes a list", node.shape_name())))?;
    Ok(list.iter().filter(|one| !one.is_null()).collect())
}

pub(super) fn scalar(node: Node<'_>, value: &Value, usual: Format) -> Result<String, CallError> {
    match value {
        _ if node.kind() == Kind::Timestamp => time(value)
            .and_then(|time| time.fmt(node.time_format(usual)).ok())
            .ok_or_else(|| invalid(format!("{value} is not a time"))),
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err(invalid(format!("{} takes a single value", node.shape_name()))),
    }
}

fn scalars(node: Node<'_>, value: &Value, usual: Format) -> Result<Vec<String>, CallError> {
    match node.kind() {
        Kind::List => elements(node, value)?.into_iter().map(|one| scalar(node.element(), one, usual)).collect(),
        _ => Ok(vec![scalar(node, value, usual)?]),
    }
}

/// Reads a time in any form that AWS writes one.
pub(super) fn time(value: &Value) -> Option<DateTime> {
    // By way of its digits, since a float would turn .123 into .122999.
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let formats = [Format::DateTimeWithOffset, Format::EpochSeconds, Format::HttpDate];
    formats.into_iter().find_map(|format| DateTime::from_str(&text, format).ok())
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn encode_pairs(pairs: &Pairs) -> String {
    pairs.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))).join("&")
}

fn invalid(message: String) -> CallError {
    CallError::new(Fault::Invalid, message)
}
