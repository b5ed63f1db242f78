//! One Deny statement, spelled as IAM spells it both in the rules' files and in the documents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::Kind;

/// Values by operator and key.
pub type Condition = BTreeMap<String, BTreeMap<String, Values>>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Statement {
    #[serde(rename = "kind", default, skip_serializing)]
    pub kind: Kind,
    /// Binds even the cleaner and the trusted roles.
    #[serde(rename = "spares_nobody", default, skip_serializing)]
    pub spares_nobody: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_action: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_resource: Option<Values>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub condition: Condition,
}

impl Statement {
    /// With no space to spare, as AWS counts it.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Whole<'a> {
            effect: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            principal: Option<&'a str>,
            #[serde(flatten)]
            statement: &'a Statement,
        }
        let whole = Whole { effect: "Deny", principal: (self.kind == Kind::Rcp).then_some("*"), statement: self };
        serde_json::to_string(&whole).expect("a statement holds only text")
    }
}

/// IAM takes one value or a list wherever it takes either.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Values(pub Vec<String>);

impl TryFrom<Value> for Values {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = |value| match value {
            Value::String(text) => Ok(text),
            Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
            _ => Err("expected text, or a list of texts"),
        };
        one_or_many(value).into_iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}

impl From<Values> for Value {
    fn from(values: Values) -> Self {
        match <[String; 1]>::try_from(values.0) {
            Ok([only]) => only.into(),
            Err(several) => several.into(),
        }
    }
}

pub fn one_or_many(value: Value) -> Vec<Value> {
    match value {
        Value::Array(values) => values,
        value => vec![value],
    }
}

/// The service of an action, or of a pattern of actions.
pub fn service_of(action: &str) -> &str {
    action.split(':').next().unwrap_or_default()
}

/// Whether `pattern` matches all that `action` does. IAM ignores the case of actions.
pub fn covers(pattern: &str, action: &str) -> bool {
    // Most pairs differ in their service, which is much quicker to see.
    let service = service_of(pattern);
    (service.contains('*') || service.eq_ignore_ascii_case(service_of(action)))
        && WildMatch::new_case_insensitive(pattern).matches(action)
}
