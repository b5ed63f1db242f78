//! Which lease a command is about.

use anyhow::Result;
use clap::Args;
use sandlot_core::{
    one_line,
    view::{LeaseView, Page},
};

use crate::{api::Api, failure::Kind, identity::variable};

#[derive(Args)]
pub struct Target {
    /// Its id, or its page's address. Defaults to SANDLOT_LEASE, or your only lease
    pub lease: Option<String>,
    /// The key that you asked for it under, such as pr-123
    #[arg(long, conflicts_with = "lease")]
    pub key: Option<String>,
}

/// A blank key comes from a variable that is not set. The API would take it for none, and so mean another lease.
pub fn parse_key(typed: &str) -> Result<String, &'static str> {
    Some(one_line(typed)).filter(|key| !key.is_empty()).ok_or("it is blank")
}

/// An id or a name as typed, made safe to put in a path.
pub fn path_word(typed: &str) -> Result<String> {
    let word = typed.trim().to_lowercase();
    if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Kind::BadInput.because(format!("{typed:?} is not an id or a name")));
    }
    Ok(word)
}

/// The id that follows `/{collection}/` in a page's address, or else the id as typed.
pub fn id_in(collection: &str, typed: &str) -> Result<String> {
    let tail = typed.split_once(&format!("/{collection}/")).and_then(|(_, tail)| tail.split(['/', '?', '#']).next());
    path_word(tail.unwrap_or(typed))
}

impl Target {
    pub fn is_named(&self) -> bool {
        self.lease.is_some() || self.key.is_some()
    }

    /// The lease's path in the API.
    pub async fn path(&self, api: &Api) -> Result<String> {
        let id = match (&self.key, self.lease.clone().or_else(|| variable("SANDLOT_LEASE"))) {
            (Some(key), _) => keyed(api, key).await?,
            (None, Some(typed)) => id_in("leases", &typed)?,
            (None, None) => only_one(api).await?,
        };
        Ok(format!("leases/{id}"))
    }
}

/// A key is free again once its lease is over, so the newest is the one meant.
async fn keyed(api: &Api, key: &str) -> Result<String> {
    let key = parse_key(key).map_err(|why| Kind::BadInput.because(format!("--key: {why}")))?;
    let page: Page<LeaseView> = api.query("leases", &[("key", key.as_str()), ("limit", "1")]).await?;
    let newest = page.items.into_iter().next();
    newest
        .map(|lease| lease.id)
        .ok_or_else(|| Kind::NotFound.because(format!("you have no lease with the key {key:?}")))
}

async fn only_one(api: &Api) -> Result<String> {
    let page: Page<LeaseView> = api.query("leases", &[("mine", true), ("open", true)]).await?;
    match page.only() {
        Ok(lease) => Ok(lease.id),
        Err(none) if none.is_empty() => {
            Err(Kind::NotFound.because("you have no open lease; `sandlot new TEMPLATE` takes one"))
        }
        Err(several) => {
            let ids = Vec::from_iter(several.into_iter().map(|lease| lease.id));
            Err(Kind::BadInput.because(format!("name one of your leases: {}", ids.join(", "))))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::id_in;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_typed_gives_one_segment_of_a_path(typed in r"(/leases/|[aZ9/?#%.İ \\-]){0,8}") {
            if let Ok(id) = id_in("leases", &typed) {
                let url = url::Url::parse(&format!("https://a.example/leases/{id}/end")).unwrap();
                prop_assert_eq!(Vec::from_iter(url.path_segments().unwrap()), ["leases", &id, "end"]);
            }
        }
    }

    #[test]
    fn an_id_is_read_from_an_address_and_never_leaves_its_path() {
        for typed in [" K7m2x9pqrs\r\n", "https://sandlot.example.com/leases/k7m2x9pqrs/receipt?x=1"] {
            assert_eq!(id_in("leases", typed).unwrap(), "k7m2x9pqrs");
        }
        for typed in ["", "..", "a/end", "a?b", "/leases/../tokens"] {
            assert!(id_in("leases", typed).is_err(), "{typed}");
        }
    }
}
