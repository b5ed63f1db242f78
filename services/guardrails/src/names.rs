//! Regions, accounts and issuers as people type them. Each ends up in a policy, so it is read strictly.

use itertools::Itertools;
use regex::regex;
use sandlot_core::Invalid;

/// Reads a list from the configuration, without repeats. `read` says what is wrong with an entry.
pub fn each(
    field: &str,
    entries: &[String],
    read: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<String>, Invalid> {
    let read = |entry: &String| {
        let shown: String = entry.trim().chars().take(80).collect();
        read(entry.trim()).map_err(|problem| Invalid::new(field, format!("{shown:?} {problem}")))
    };
    entries.iter().map(read).process_results(|entries| entries.unique().collect())
}

pub fn region(entry: &str) -> Result<String, String> {
    let region = entry.to_ascii_lowercase();
    let fits = regex!(r"^[a-z]{2}-[a-z]{2,12}-[0-9]{1,2}$").is_match(&region) && !region.starts_with("cn-");
    fits.then_some(region).ok_or("is not a commercial AWS region; write one like \"eu-west-1\"".into())
}

/// The console writes an account's id in three groups.
pub fn account(entry: &str) -> Result<String, String> {
    let id = entry.replace(['-', ' '], "");
    regex!(r"^[0-9]{12}$").is_match(&id).then_some(id).ok_or("is not an account id; give its 12 digits".into())
}

/// A host, perhaps with a path, as IAM names the provider.
pub fn oidc_provider(entry: &str) -> Result<String, String> {
    let issuer = regex!(r"^(?i-u:https://)?([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+)((?:/[A-Za-z0-9._~-]+)*)/?$");
    let parts = issuer.captures(entry).filter(|_| entry.len() <= 255);
    let parts = parts.ok_or("is not an issuer; write one like \"token.actions.githubusercontent.com\"")?;
    Ok(format!("{}{}", parts[1].to_ascii_lowercase(), &parts[2]))
}

/// The service must be spelled out, so that its reads can be allowed. So must part of the name, or a wipe would keep
/// all of that service.
pub fn arn_pattern(entry: &str) -> Result<String, String> {
    let parts = regex!(r"^arn:[a-z*-]+:[a-z0-9-]+:[a-z0-9*-]*:[0-9*]*:([!-#%-~]{1,1024})$").captures(entry);
    let named = parts.filter(|parts| parts[1].contains(char::is_alphanumeric)).map(|_| entry.into());
    named.ok_or("is not an ARN that names its service and resources, such as \"arn:aws:s3:::logs-*\"".into())
}
