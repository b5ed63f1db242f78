//! Which machine types a template allows, in each service's spelling.

use itertools::Itertools;
use sandlot_core::{Invalid, Template, Tier};
use wildmatch::WildMatch;

use crate::{names, rules::Lists, services};

/// Services that put a word of their own before EC2's name for a type, and the lists that their rules read.
const SPELLINGS: [(&str, &str); 3] = [("db.", "db_types"), ("cache.", "cache_types"), ("ml.", "ml_types")];

/// Empty where any type is allowed.
pub fn allowed(template: &Template) -> Result<Vec<String>, Invalid> {
    let asked = names::each("instance_types", &template.instance_types, pattern)?;
    let any = asked.is_empty() || asked.iter().any(|pattern| pattern == "*");
    if template.tier != Tier::Agent {
        return Ok(if any { Vec::new() } else { asked });
    }
    let small = &services::DATA.agent_instance_types;
    if any {
        return Ok(small.clone());
    }
    let within_tier = |pattern: &String| {
        let common = small.iter().filter_map(|limit| intersect(pattern, limit)).collect_vec();
        if common.is_empty() {
            let small = small.join(", ");
            let problem = format!("{pattern} is beyond the agent tier; choose within {small}, or use the ci tier");
            return Err(Invalid::new("instance_types", problem));
        }
        Ok(common)
    };
    asked.iter().map(within_tier).flatten_ok().process_results(|types| types.unique().collect())
}

/// A plain type holds in every service, and `db.r6g.large` only in its own.
pub fn lists(types: &[String]) -> Lists {
    let is_plain = |pattern: &&String| !SPELLINGS.iter().any(|(prefix, _)| pattern.starts_with(prefix));
    let plain = types.iter().filter(is_plain).cloned().collect_vec();
    let mut lists = Lists::from(SPELLINGS.map(|(prefix, list)| {
        let own = types.iter().filter(|pattern| pattern.starts_with(prefix)).cloned();
        (list, plain.iter().map(|pattern| format!("{prefix}{pattern}")).chain(own).collect())
    }));
    lists.extend([("ec2_types", plain), ("instance_types", types.to_vec())]);
    lists
}

fn pattern(entry: &str) -> Result<String, String> {
    let pattern = entry.to_ascii_lowercase();
    let plain = regex::regex!(r"^[a-z0-9*-]{1,20}(\.[a-z0-9*-]{1,20}){0,2}$").is_match(&pattern);
    let whole = plain && pattern.contains(['.', '*']);
    whole.then_some(pattern).ok_or("is not a machine type; write one like \"t3.micro\" or \"t3.*\"".into())
}

/// A pattern for types that match both, taking the narrower family and the narrower size.
fn intersect(pattern: &str, limit: &str) -> Option<String> {
    fn narrower<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
        let covers = |wide, narrow| WildMatch::new(wide).matches(narrow).then_some(narrow);
        covers(one, other).or_else(|| covers(other, one))
    }
    let (family, size) = pattern.split_once('.').unwrap_or((pattern, "*"));
    let (families, sizes) = limit.split_once('.')?;
    Some(format!("{}.{}", narrower(family, families)?, narrower(size, sizes)?))
}
