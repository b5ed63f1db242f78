//! The roles that the policies protect and spare. All are at the path `/`.

use itertools::Itertools;
use sandlot_core::Invalid;
use wildmatch::WildMatch;

use crate::{names, rules::Lists, sessions};

/// What sandlot acts as in a sandbox. It is spared everywhere.
pub const ADMIN: &str = "OrganizationAccountAccessRole";
/// No tenant can create, change, pass or assume a role whose name starts so.
pub const PREFIX: &str = "sandlot-";
pub const TENANT_PREFIX: &str = "sandlot-tenant-";
/// Can read data out of a parked account, and nothing else.
pub const READER_PREFIX: &str = "sandlot-reader-";
/// What the cleaner deletes a stack with when the stack's own role fails. It is spared only between leases.
pub const CLEANER: &str = "sandlot-stack-cleanup";

pub(crate) fn arn(name: &str) -> String {
    format!("arn:*:iam::*:role/{name}")
}

/// The organization's trusted roles, as ARN patterns.
#[derive(Debug, Clone)]
pub(crate) struct Trusted {
    pub inside: Vec<String>,
    outside: Vec<String>,
}

impl Trusted {
    pub fn read(entries: &[String]) -> Result<Self, Invalid> {
        let patterns = names::each("trusted_roles", entries, pattern)?;
        let (inside, outside) = patterns.into_iter().partition(|pattern| pattern.starts_with(&arn("")));
        Ok(Self { inside, outside })
    }

    pub fn lists(&self) -> Lists {
        let with_trusted = |own: [String; 2]| own.into_iter().chain(self.inside.clone()).collect_vec();
        Lists::from([
            // The root-user rule narrows root to the sessions that the cleaner gets from sts:AssumeRoot.
            ("spared", with_trusted([arn(ADMIN), "arn:*:iam::*:root".into()])),
            ("protected_roles", with_trusted([arn(ADMIN), arn(&format!("{PREFIX}*"))])),
            ("trusted_outsiders", self.outside.clone()),
            ("tenants", vec![arn(&format!("{TENANT_PREFIX}*"))]),
            ("unlocking", vec![sessions::user_id(sessions::UNLOCKING)]),
            ("readers", vec![arn(&format!("{READER_PREFIX}*"))]),
        ])
    }
}

fn pattern(entry: &str) -> Result<String, String> {
    let parts = regex::regex!(r"^(?:arn:[a-z*-]+:iam::(\*|[0-9]{12}):role/|role/|/)?([A-Za-z0-9_+=,.@/*-]{1,576})$");
    let parts = parts.captures(entry).ok_or("is neither a role's name, such as \"SecurityAudit\", nor its ARN")?;
    if parts.get(1).is_some_and(|account| account.as_str() != "*") {
        return Ok(entry.into());
    }
    let name = &parts[2];
    let before_wildcard = name.split_once('*').map(|(start, _)| start);
    if name.starts_with(PREFIX) || before_wildcard.is_some_and(|start| PREFIX.starts_with(start)) {
        return Err("could match a tenant's role, and free it of every rule; start with the role's own name".into());
    }
    if WildMatch::new(name).matches("aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS") {
        return Err("matches service-linked roles, which tenants need to create; give more of the name".into());
    }
    Ok(arn(name))
}
