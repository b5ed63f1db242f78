//! XML bodies, written and read by the model's shapes.

use aws_smithy_types::date_time::Format;
use serde_json::{Map, Value};

use super::{
    CallError,
    model::{Kind, Node},
    reply, request,
};

pub(super) type Element<'a> = roxmltree::Node<'a, 'a>;

pub(super) fn write(out: &mut String, node: Node<'_>, name: &str, value: &Value) -> Result<(), CallError> {
    if node.kind() == Kind::List && node.is_flattened() {
        return request::elements(node, value)?.into_iter().try_for_each(|one| write(out, node.element(), name, one));
    }
    let members = if node.kind() == Kind::Structure { request::given(node, value)? } else { Vec::new() };
    out.extend(["<", name]);
    if let Some(namespace) = node.namespace() {
        let prefix = namespace.prefix.as_ref().map(|prefix| format!(":{prefix}")).unwrap_or_default();
        out.extend([" xmlns", &prefix, "=\"", &namespace.uri, "\""]);
    }
    for (member, value) in members.iter().filter(|(member, _)| member.is_attribute()) {
        out.extend([" ", member.wire_name(), "=\"", &text(*member, value)?, "\""]);
    }
    out.push('>');
    match node.kind() {
        Kind::Structure => {
            for (member, value) in members {
                if !member.is_attribute() && member.location().is_none() {
                    write(out, member, member.wire_name(), value)?;
                }
            }
        }
        Kind::List => {
            for one in request::elements(node, value)? {
                write(out, node.element(), node.element().location_name().unwrap_or("member"), one)?;
            }
        }
        Kind::Map => {
            for (key, value) in request::entries(node, value)? {
                out.push_str("<entry>");
                write(out, node.key(), node.key().location_name().unwrap_or("key"), &key.as_str().into())?;
                write(out, node.value(), node.value().location_name().unwrap_or("value"), value)?;
                out.push_str("</entry>");
            }
        }
        _ => out.push_str(&text(node, value)?),
    }
    out.extend(["</", name, ">"]);
    Ok(())
}

/// A parser would turn a bare line ending into another, and so name another object.
fn text(node: Node<'_>, value: &Value) -> Result<String, CallError> {
    let escaped = quick_xml::escape::escape(request::scalar(node, value, Format::DateTime)?);
    Ok(escaped.replace('\r', "&#13;").replace('\n', "&#10;"))
}

pub(super) fn read(node: Node<'_>, element: Element<'_>) -> Value {
    match node.kind() {
        Kind::Structure => {
            let in_body = node.members().filter(|member| member.location().is_none());
            in_body.filter_map(|member| Some((member.name(), read_member(member, element)?))).collect()
        }
        Kind::List => children(element).map(|one| read(node.element(), one)).collect(),
        Kind::Map => read_map(node, children(element)),
        _ => reply::scalar(node, element.text().unwrap_or_default()),
    }
}

fn read_member(member: Node<'_>, parent: Element<'_>) -> Option<Value> {
    let is_flat_list = member.kind() == Kind::List && member.is_flattened();
    let name = is_flat_list.then(|| member.element().location_name()).flatten().unwrap_or(member.wire_name());
    if member.is_attribute() {
        let attribute = parent.attributes().find(|found| Some(found.name()) == name.rsplit(':').next())?;
        return Some(reply::scalar(member, attribute.value()));
    }
    let mut found = children(parent).filter(|child| child.tag_name().name() == name).peekable();
    let first = *found.peek()?;
    Some(match member.kind() {
        Kind::List if is_flat_list => found.map(|one| read(member.element(), one)).collect(),
        Kind::Map if member.is_flattened() => read_map(member, found),
        _ => read(member, first),
    })
}

fn read_map<'a>(node: Node<'_>, entries: impl Iterator<Item = Element<'a>>) -> Value {
    let pair = |entry| {
        let key = child(entry, node.key().location_name().unwrap_or("key"))?.text()?;
        let value = child(entry, node.value().location_name().unwrap_or("value"))?;
        Some((key.to_owned(), read(node.value(), value)))
    };
    entries.filter_map(pair).collect::<Map<_, _>>().into()
}

fn children(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    element.children().filter(Element::is_element)
}

pub(super) fn child<'a>(element: Element<'a>, name: &str) -> Option<Element<'a>> {
    children(element).find(|child| child.tag_name().name() == name)
}
