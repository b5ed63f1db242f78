//! Follows a listing to its last page.

use std::collections::HashSet;

use serde_json::Value;

use super::{CallError, Client, Fault, find};
use crate::{
    catalog::Paging,
    expression::{self, Data},
};

impl Client {
    /// Every page of a call.
    pub async fn pages(&self, service: &str, region: &str, name: &str, params: Value) -> Result<Vec<Value>, CallError> {
        let mut pages = Vec::new();
        let keep = |page: &Data| {
            pages.push(expression::to_json(page));
            Ok(())
        };
        self.each_page((service, name), region, params, None, keep).await?;
        Ok(pages)
    }

    /// Goes on past an empty page that has a token, and fails rather than go round in a circle.
    pub(crate) async fn each_page(
        &self,
        (service, name): (&str, &str),
        region: &str,
        mut params: Value,
        paging: Option<&Paging>,
        mut visit: impl FnMut(&Data) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        let paging = paging.unwrap_or(&find(service, name)?.1.page);
        let broken = |why| Err(CallError::new(Fault::Unavailable, why).during(name));
        let mut seen = HashSet::new();
        loop {
            let page = expression::from_json(self.call(service, region, name, params.clone()).await?);
            visit(&page)?;
            let tokens = paging.tokens.iter().map(|(_, output)| output.value(&page)).collect::<Result<Vec<_>, _>>()?;
            let more =
                paging.more.as_ref().map(|more| more.value(&page)).transpose()?.and_then(|more| more.as_boolean());
            if more == Some(false) {
                return Ok(());
            }
            if !tokens.iter().any(|token| token.is_truthy()) {
                return if more.is_some() { broken("the listing goes on, but has no token") } else { Ok(()) };
            }
            for ((input, _), token) in paging.tokens.iter().zip(&tokens) {
                params[input] = expression::to_json(token);
            }
            if !seen.insert(expression::list(tokens).to_string()) {
                return broken("the listing repeats a page");
            }
        }
    }
}
