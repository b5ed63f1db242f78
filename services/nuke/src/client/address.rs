//! Where a request goes, and its signature.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        UriPathNormalizationMode, sign,
    },
    sign::v4,
};
use serde_json::Value;

use super::{Call, CallError, Fault, request::Request};

pub(super) struct Address {
    pub url: String,
    signing_name: &'static str,
    signing_region: String,
    /// The call is on the objects of a directory bucket, which takes a session of that bucket's own.
    pub needs_session: bool,
}

impl Address {
    /// A custom endpoint takes the place of the host, and changes nothing else.
    pub fn of(call: &Call<'_>, region: &str, target: &str, account: &str, custom: Option<&str>) -> Self {
        let endpoint = call.operation.endpoint.as_deref().unwrap_or(&call.model.endpoint);
        let url = endpoint.urls.get(region).unwrap_or(&endpoint.url);
        let mut base = url.replace("{region}", region).replace("{account}", account);
        let (mut signing_name, mut needs_session) = (endpoint.signing_name.as_str(), false);
        let mut prefix = call.operation.host_prefix.as_deref().map(|prefix| fill(prefix, call.params));
        let mut path = target.to_owned();

        if let Some(bucket) = call.params["Bucket"].as_str().filter(|_| call.service == "s3") {
            let zone = bucket.strip_suffix("--x-s3").and_then(|rest| rest.rsplit("--").next());
            let is_control = zone.is_some() && call.name.starts_with("DeleteBucket");
            if let Some(zone) = zone {
                base =
                    format!("https://s3express-{}.{region}.amazonaws.com", if is_control { "control" } else { zone });
                (signing_name, needs_session) = ("s3express", !is_control && call.name != "CreateSession");
            }
            let fits_host = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            if fits_host && !is_control && custom.is_none() {
                prefix = Some(format!("{bucket}."));
                let rest = &target[1 + bucket.len()..];
                path = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
            }
        }
        let base = match custom {
            Some(custom) => custom.to_owned(),
            None => base.replacen("://", &format!("://{}", prefix.unwrap_or_default()), 1),
        };
        let signing_region = endpoint.home.as_deref().unwrap_or(region).to_owned();
        Self { url: format!("{}{path}", base.trim_end_matches('/')), signing_name, signing_region, needs_session }
    }

    /// The headers that sign the request.
    pub fn sign(&self, method: &str, request: &Request, keys: Credentials) -> Result<Vec<(String, String)>, CallError> {
        let mut settings = SigningSettings::default();
        if matches!(self.signing_name, "s3" | "s3express") {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.session_token_name_override = self.needs_session.then_some("x-amz-s3session-token");
        }
        let identity = keys.into();
        let params = v4::SigningParams::builder().identity(&identity).time(SystemTime::now()).settings(settings);
        let params = params.region(&self.signing_region).name(self.signing_name).build().map_err(unsigned)?;
        let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let signable = SignableRequest::new(method, &self.url, headers, SignableBody::Bytes(&request.body));
        let signed = sign(signable.map_err(unsigned)?, &params.into()).map_err(unsigned)?;
        Ok(signed.output().headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn fill(prefix: &str, params: &Value) -> String {
    let labels = params.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)));
    // Anything but a host label would move the signed request to another host.
    let labels = labels.filter(|(_, value)| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
    labels.fold(prefix.to_owned(), |prefix, (name, value)| prefix.replace(&format!("{{{name}}}"), value))
}

fn unsigned(error: impl std::fmt::Display) -> CallError {
    CallError::new(Fault::Invalid, format!("cannot sign the request: {error}"))
}
