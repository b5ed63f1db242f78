//! Packs statements into as few documents as AWS's limits allow.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use sandlot_core::Invalid;
use serde::Deserialize;

use crate::statement::{Statement, Values, covers, service_of};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Kind {
    /// A service control policy, which binds the account's principals.
    #[default]
    Scp,
    /// A resource control policy, which binds whoever calls the account's resources.
    Rcp,
}

impl Kind {
    pub(crate) fn max_characters(self) -> usize {
        match self {
            Self::Scp => 10_240,
            Self::Rcp => 5_120,
        }
    }

    /// On one OU, beside AWS's own policy that allows everything.
    fn max_documents(self) -> usize {
        match self {
            Self::Scp => 9,
            Self::Rcp => 4,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Document {
    /// Unique within its OU, such as `scp-1`.
    pub name: String,
    pub kind: Kind,
    pub body: String,
}

/// Every statement repeats the trusted roles, so theirs is the key to name when the rules outgrow an OU.
const CROWDED_BY: &str = "trusted_roles";
const SHORTEN: &str = "shorten aws.trusted_roles and aws.keep (a * can stand for several), or the template's lists";

pub(crate) fn documents(statements: impl Iterator<Item = Statement>) -> Result<Vec<Document>, Invalid> {
    let statements = merge(statements);
    let mut documents = Vec::new();
    for kind in [Kind::Scp, Kind::Rcp] {
        let room = kind.max_characters() - body(&[]).len();
        let pieces = statements.iter().filter(|statement| statement.kind == kind).map(|whole| split(whole, room));
        let pieces: Vec<String> = pieces.flatten_ok().try_collect()?;
        let mut bins: Vec<Vec<String>> = Vec::new();
        for piece in pieces.into_iter().sorted_by_key(|piece| std::cmp::Reverse(piece.len())) {
            let used = |bin: &[String]| bin.iter().map(|placed| placed.len() + 1).sum::<usize>();
            match bins.iter_mut().find(|bin| used(bin) + piece.len() <= room) {
                Some(bin) => bin.push(piece),
                None => bins.push(vec![piece]),
            }
        }
        let name = |number| format!("{kind}-{number}").to_lowercase();
        documents.extend((1..).zip(bins).map(|(number, bin)| Document { name: name(number), kind, body: body(&bin) }));
    }
    check_count(CROWDED_BY, &documents)?;
    Ok(documents)
}

pub(crate) fn check_count(field: &str, documents: &[Document]) -> Result<(), Invalid> {
    for kind in [Kind::Scp, Kind::Rcp] {
        let (count, limit) = (documents.iter().filter(|document| document.kind == kind).count(), kind.max_documents());
        if count > limit {
            let remedy = if field == CROWDED_BY { SHORTEN } else { "join some of the files" };
            let problem = format!("the rules take {count} {kind}s, and an OU has room for {limit}; {remedy}");
            return Err(Invalid::new(field, problem));
        }
    }
    Ok(())
}

fn body(statements: &[String]) -> String {
    format!(r#"{{"Version":"2012-10-17","Statement":[{}]}}"#, statements.join(","))
}

/// Joins the statements that differ only in their actions.
fn merge(statements: impl Iterator<Item = Statement>) -> Vec<Statement> {
    let mut groups: BTreeMap<Statement, Vec<String>> = BTreeMap::new();
    for mut statement in statements {
        let actions = statement.action.take().unwrap_or_default().0;
        groups.entry(statement).or_default().extend(actions);
    }
    let join = |(mut statement, actions): (Statement, _)| {
        match statement.not_action.take() {
            Some(spared) => statement.not_action = Some(tidy(spared.0)),
            None => statement.action = Some(tidy(actions)),
        }
        statement
    };
    groups.into_iter().map(join).collect()
}

/// In order, and without the actions that a pattern among them already matches.
fn tidy(actions: Vec<String>) -> Values {
    let actions = actions.into_iter().sorted().unique_by(|action| action.to_lowercase()).collect_vec();
    let patterns = actions.iter().filter(|action| action.contains('*')).collect_vec();
    let is_needed = |action: &&String| !patterns.iter().any(|pattern| pattern != action && covers(pattern, action));
    Values(actions.iter().filter(is_needed).cloned().collect())
}

/// Halves a statement until each piece fits a document. Together the pieces deny exactly what it does.
fn split(statement: &Statement, room: usize) -> Result<Vec<String>, Invalid> {
    let json = statement.to_json();
    if json.len() <= room {
        return Ok(vec![json]);
    }
    let halves = match (&statement.action, &statement.not_action) {
        (Some(Values(actions)), _) if actions.len() > 1 => {
            let (first, second) = actions.split_at(actions.len() / 2);
            Some([first, second].map(|half| Statement { action: Some(Values(half.to_vec())), ..statement.clone() }))
        }
        (_, Some(Values(spared))) => halve_exceptions(spared)
            .map(|halves| halves.map(|half| Statement { not_action: Some(half), ..statement.clone() })),
        _ => None,
    };
    // Where the actions are not what takes the room, halving them would only multiply the rest.
    let rest = Statement { action: None, not_action: None, ..statement.clone() }.to_json().len();
    let Some(halves) = halves.filter(|_| rest < room * 3 / 4) else {
        let (length, kind) = (json.len(), statement.kind);
        let problem = format!("one rule takes {length} characters, more than an {kind} can hold; {SHORTEN}");
        return Err(Invalid::new(CROWDED_BY, problem));
    };
    halves.iter().map(|half| split(half, room)).flatten_ok().collect()
}

/// Each half of a `NotAction` list is exact about some services, and leaves the others whole to its twin.
fn halve_exceptions(spared: &[String]) -> Option<[Values; 2]> {
    let partly = spared.iter().filter(|action| !action.ends_with(":*")).map(|action| service_of(action));
    let partly = partly.collect::<BTreeSet<_>>().into_iter().collect_vec();
    let (first, second) = partly.split_at(partly.len() / 2);
    let leaving = |services: &[&str]| {
        tidy(services.iter().map(|service| format!("{service}:*")).chain(spared.iter().cloned()).collect())
    };
    (!first.is_empty()).then(|| [leaving(first), leaving(second)])
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn denies(statement: &Statement, action: &str) -> bool {
        let listed = |Values(patterns): &Values| patterns.iter().any(|pattern| covers(pattern, action));
        statement.action.as_ref().is_some_and(listed) || statement.not_action.as_ref().is_some_and(|list| !listed(list))
    }

    fn unpack(document: &Document) -> Vec<Statement> {
        let text = document.body.replace(r#""Effect":"Deny","#, "");
        let mut policy: serde_json::Value = serde_json::from_str(&text).unwrap();
        serde_json::from_value(policy["Statement"].take()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn packing_a_long_list_changes_no_decision(
            listed in prop::collection::vec("s[a-h]{2}:(Get|Put)[A-D]{4,6}\\*?", 900..1200),
            others in prop::collection::vec("s[a-i]{2}:(Get|Put)[A-D]{6}", 60),
            inverted: bool,
        ) {
            let list = Some(Values(listed.clone()));
            let whole = match inverted {
                true => Statement { not_action: list, ..Statement::default() },
                false => Statement { action: list, ..Statement::default() },
            };
            let documents = documents([whole.clone()].into_iter()).unwrap();
            prop_assert!(documents.len() > 1 && documents.iter().all(|document| document.body.len() <= 10_240));
            let pieces = documents.iter().flat_map(unpack).collect_vec();
            for action in listed.iter().step_by(10).chain(&others).map(|action| action.replace('*', "X")) {
                prop_assert_eq!(pieces.iter().any(|piece| denies(piece, &action)), denies(&whole, &action));
            }
        }
    }
}
