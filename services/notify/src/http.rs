//! What webhooks and Slack share as clients of somebody else's server.

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    ClientBuilder,
    header::{HeaderMap, RETRY_AFTER},
    redirect::Policy,
};
use sandlot_core::{Span, is_local};
use url::Url;

/// So that one wrong header cannot silence a channel for good.
const LONGEST_WAIT: Span = Span::hours(1);

/// A client that follows no redirect, and sends nothing meant for this machine through a proxy.
pub fn client_for(server: &Url) -> ClientBuilder {
    let builder = reqwest::Client::builder().redirect(Policy::none());
    if server.host_str().is_some_and(is_local) { builder.no_proxy() } else { builder }
}

/// How long a reply asks its caller to wait, in seconds or until a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Span> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || Some(Span::between(Timestamp::now(), DateTimeParser::new().parse_timestamp(value).ok()?));
    Some(value.parse().ok().map(Span::seconds).or_else(until)?.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date_and_at_most_an_hour() {
        for (value, wait) in [
            ("30", Some(Span::seconds(30))),
            ("4000000000", Some(LONGEST_WAIT)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(Span::ZERO)),
            ("Tue, 31 Dec 2999 23:59:59 GMT", Some(LONGEST_WAIT)),
            ("soon", None),
        ] {
            assert_eq!(retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())])), wait, "{value}");
        }
    }
}
