//! HTTP, and what it means when no reply comes.

use std::{sync::LazyLock, time::Duration};

use super::{CallError, Fault, error::causes, reply::Reply};

// A full scan meets over a thousand hosts, so idle connections must not pile up.
pub(super) static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder()
        .user_agent(concat!("sandlot/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(Duration::from_secs(1))
        .pool_max_idle_per_host(8)
        .build()
        .expect("the system's TLS roots can be read")
});

pub(super) async fn exchange(request: reqwest::RequestBuilder, region: &str) -> Result<Reply, CallError> {
    let receive = async {
        let mut reply = request.send().await?;
        let (status, headers) = (reply.status().as_u16(), std::mem::take(reply.headers_mut()));
        Ok(Reply { status, headers, body: String::from_utf8_lossy(&reply.bytes().await?).into_owned() })
    };
    match receive.await {
        Ok(reply) => Ok(reply),
        Err(error) => Err(unanswered(error, region).await),
    }
}

async fn unanswered(error: reqwest::Error, region: &str) -> CallError {
    if let Some(host) = error.url().and_then(|url| url.host_str()).filter(|_| error.is_dns())
        && is_absent(host, region, exists).await
    {
        CallError::new(Fault::Absent, format!("the service does not exist in {region}"))
    } else if error.is_timeout() {
        CallError { code: "Timeout".into(), ..CallError::new(Fault::Unreachable, "no reply came in time") }
    } else {
        let fault = if error.is_builder() { Fault::Invalid } else { Fault::Unreachable };
        CallError::new(fault, causes(&error.without_url()))
    }
}

/// A service is absent only if its name does not exist while the region's other names do. Its name is looked up again,
/// as the one that failed may have been a proxy's.
async fn is_absent<F: Future<Output = Option<bool>>>(host: &str, region: &str, exists: impl Fn(String) -> F) -> bool {
    host.contains(region)
        && exists(host.to_owned()).await == Some(false)
        && exists(format!("ec2.{region}.amazonaws.com")).await == Some(true)
}

/// `None` where DNS gave no answer.
async fn exists(host: String) -> Option<bool> {
    let Err(error) = tokio::net::lookup_host((host, 443)).await else { return Some(true) };
    ["not known", "No address", "not resolve"].iter().any(|text| error.to_string().contains(text)).then_some(false)
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn only_its_own_missing_name_makes_a_service_absent() {
        let (yes, no) = (Some(true), Some(false));
        for (own, others, expected) in [(no, yes, true), (yes, yes, false), (None, yes, false), (no, no, false)] {
            let exists = |host: String| ready(if host.starts_with("ec2.") { others } else { own });
            assert_eq!(is_absent("kendra.us-west-1.amazonaws.com", "us-west-1", exists).await, expected);
        }
    }
}
