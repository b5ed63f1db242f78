//! The client against botocore, for every call in the slices, and against replies that must not pass for results.

use std::{collections::BTreeMap, env, path::PathBuf, process::Command};

use axum::http::StatusCode;
use itertools::Itertools;
use proptest::prelude::*;
use serde::Deserialize;

use super::{reply::Reply, *};
use crate::client_of;

const ACCOUNT: &str = "123456789012";

#[derive(Deserialize)]
struct Case {
    service: String,
    call: String,
    region: String,
    #[serde(default)]
    params: Value,
    request: Option<Message>,
    reply: Option<Message>,
    #[serde(default)]
    read: Value,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Message {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    body: String,
}

/// From the Python that `make venv` sets up, unless `SANDLOT_TEST_PYTHON` names another.
fn botocore_cases() -> Vec<Case> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let python = env::var_os("SANDLOT_TEST_PYTHON").map(PathBuf::from);
    let python = python.or(cache.map(|cache| cache.join("sandlot/venv/bin/python"))).unwrap();
    let output = Command::new(python).args(["-B", "tools/conformance.py"]).output().expect("run `make venv` first");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().try_collect().unwrap()
}

/// What a service makes of a request: the order of pairs and members, and the choice of escapes, do not count.
fn meaning(message: &Message) -> Value {
    let pairs = |text: &str| url::form_urlencoded::parse(text.as_bytes()).into_owned().sorted().collect_vec();
    let (address, query) = message.url.split_once('?').unwrap_or((&message.url, ""));
    let body = match &message.body {
        body if body.starts_with('<') => tree(roxmltree::Document::parse(body).unwrap().root_element()),
        body => serde_json::from_str(body).unwrap_or_else(|_| json!(pairs(body))),
    };
    let incidental = ["amz-sdk-", "authorization", "content-length", "user-agent", "x-amz-date"];
    let mut headers = message.headers.clone();
    headers.retain(|name, _| !incidental.iter().any(|start| name.starts_with(start)));
    // These follow the body's exact bytes, and the stand-in cloud checks them on every call.
    let digests = headers.iter_mut().filter(|(name, _)| name.ends_with("sha256") || name.ends_with("crc32"));
    digests.for_each(|(_, digest)| digest.clear());
    let scope = message.headers["authorization"].split('/').skip(2).take(2).join("/");
    json!({"method": message.method, "address": address, "query": pairs(query), "scope": scope, "headers": headers, "body": body})
}

fn tree(element: roxmltree::Node<'_, '_>) -> Value {
    let children = element.children().filter(|child| child.is_element()).sorted_by_key(|child| child.tag_name().name());
    let attributes = element.attributes().map(|one| (one.name(), one.value())).collect_vec();
    json!([
        element.tag_name().namespace(),
        element.tag_name().name(),
        attributes,
        element.text(),
        children.map(tree).collect_vec()
    ])
}

fn our_request(service: &str, name: &str, region: &str, params: &Value) -> Result<Message, CallError> {
    let (model, operation) = find(service, name)?;
    let request = Request::build(model, name, operation, params)?;
    let address =
        Address::of(&Call { service, name, model, operation, params }, region, &request.target, ACCOUNT, None);
    let session = address.needs_session.then(|| "session".to_owned());
    let signature = address.sign(operation.method, &request, Credentials::new("A", "S", session, None, "test"))?;
    Ok(Message {
        method: operation.method.to_owned(),
        url: url::Url::parse(&address.url).unwrap().into(),
        headers: request.headers.into_iter().chain(signature).collect(),
        body: String::from_utf8(request.body).unwrap(),
    })
}

fn our_reading(service: &str, name: &str, status: u16, reply: &Message) -> Result<Value, CallError> {
    let (model, operation) = find(service, name)?;
    let headers = reply.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Reply { status, headers, body: reply.body.clone() }.read(model, operation)
}

/// The first place where two values differ.
fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    match (ours, theirs) {
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys()).find_map(|key| Some(format!(".{key}{}", difference(&ours[key], &theirs[key])?)))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a.iter().zip(b).find_map(|(a, b)| difference(a, b)),
        _ => (ours != theirs).then(|| format!(" is {ours}, but botocore has {theirs}")),
    }
}

#[test]
fn requests_and_replies_equal_botocores() {
    let mut compared = BTreeMap::<String, [usize; 2]>::new();
    let mut faults = Vec::new();
    for case in botocore_cases() {
        let Case { service, call, region, .. } = &case;
        let counts = compared.entry(format!("{:?}", Model::of(service).unwrap().protocol)).or_default();
        let mut compare = |what: &str, ours: Result<Value, CallError>, theirs: &Value| {
            let fault = ours.map_or_else(|error| Some(format!(": {error}")), |ours| difference(&ours, theirs));
            faults.extend(fault.map(|fault| format!("{service} {call} {what}{fault}")));
        };
        if let Some(request) = &case.request {
            compare(
                "request",
                our_request(service, call, region, &case.params).map(|ours| meaning(&ours)),
                &meaning(request),
            );
            counts[0] += 1;
        }
        if let Some(reply) = &case.reply {
            compare("reply", our_reading(service, call, 200, reply), &case.read);
            counts[1] += 1;
        }
    }
    println!("requests and replies compared: {compared:?}");
    assert!(faults.is_empty(), "{} differences:\n{}", faults.len(), faults.join("\n"));
    assert!(compared.len() == 5 && compared.values().flatten().all(|&count| count >= 20), "{compared:?}");
}

fn body(text: &str) -> Message {
    Message { body: text.to_owned(), ..Message::default() }
}

const LISTINGS: [(&str, &str); 5] = [
    ("ec2", "DescribeRegions"),
    ("iam", "ListRoles"),
    ("s3", "ListBuckets"),
    ("sqs", "ListQueues"),
    ("lambda", "ListFunctions"),
];

#[test]
fn neither_a_proxys_page_nor_an_error_inside_a_200_is_an_empty_listing() {
    let pages = [
        "<html><body>Sign in</body></html>",
        "OK",
        "<Li",
        "[]",
        "<Response><Errors><Error><Code>InternalError</Code></Error></Errors></Response>",
        "<UnknownOperationException/>",
        r#"{"__type": "InternalServerException"}"#,
        r#"{"Output": {"__type": "com.amazon.coral.service#UnknownOperationException"}, "Version": "1.0"}"#,
    ];
    for ((service, call), page) in LISTINGS.into_iter().cartesian_product(pages) {
        assert!(our_reading(service, call, 200, &body(page)).is_err(), "{service} took {page}");
    }
}

#[test]
fn errors_are_read_in_each_format() {
    let header =
        |name: &str, value: &str, text| Message { headers: [(name.into(), value.into())].into(), ..body(text) };
    let cases = [
        (
            403,
            body("<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>"),
            "UnauthorizedOperation",
            Fault::Denied,
        ),
        (
            400,
            body("<ErrorResponse xmlns=\"x\"><Error><Code>Throttling</Code></Error></ErrorResponse>"),
            "Throttling",
            Fault::Throttled,
        ),
        (200, body("<Error><Code>InternalError</Code></Error>"), "InternalError", Fault::Unavailable),
        (400, body(r#"{"__type": "com.amazon#ExpiredTokenException"}"#), "ExpiredTokenException", Fault::Credentials),
        (
            409,
            header("x-amzn-errortype", "ConflictException:http://internal", "{}"),
            "ConflictException",
            Fault::Refused,
        ),
        (
            400,
            header("x-amzn-query-error", "AWS.Queue.Gone;Sender", r#"{"__type": "Gone"}"#),
            "AWS.Queue.Gone",
            Fault::Refused,
        ),
        (502, body("Bad Gateway"), "", Fault::Unavailable),
    ];
    for (status, reply, code, fault) in cases {
        let error = our_reading("s3", "ListBuckets", status, &reply).unwrap_err();
        assert_eq!((error.code.as_str(), error.fault), (code, fault));
    }
}

#[test]
fn a_refused_signature_does_not_repeat_the_session_token() {
    let message = "It does not match.\n\nThe Canonical String should have been\n'POST\nx-amz-security-token:SECRET\n'";
    let reply = body(&json!({"__type": "InvalidSignatureException", "message": message}).to_string());
    assert_eq!(our_reading("sqs", "ListQueues", 403, &reply).unwrap_err().message, "It does not match.");
}

#[tokio::test]
async fn a_shut_fence_lets_no_change_out() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = SdkConfig::builder().endpoint_url(format!("http://{}", listener.local_addr().unwrap())).build();
    let client = Client::new(&config, ACCOUNT, Credentials::new("A", "S", None, None, "test")).fenced(|| false);
    let refused = client.call("sqs", "us-east-1", "DeleteQueue", json!({"QueueUrl": "q"})).await.unwrap_err();
    assert_eq!((refused.fault, client.calls()), (Fault::Fenced, 0));
}

#[tokio::test]
async fn a_directory_buckets_session_is_kept_until_it_is_refused() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let answer = async move |headers: axum::http::HeaderMap| {
        let mut log = log.lock().unwrap();
        let token = headers.get("x-amz-s3session-token").map_or("create", |token| token.to_str().unwrap());
        log.push(token.to_owned());
        let keys = format!(
            "<AccessKeyId>A</AccessKeyId><SecretAccessKey>S</SecretAccessKey><SessionToken>session-{}</SessionToken>\
             <Expiration>2199-01-01T00:00:00Z</Expiration>",
            log.len()
        );
        match (token, log.len()) {
            ("create", _) => (StatusCode::OK, format!("<R><Credentials>{keys}</Credentials></R>")),
            (_, 3) => (StatusCode::BAD_REQUEST, "<Error><Code>ExpiredToken</Code></Error>".into()),
            _ => (StatusCode::OK, "<ListBucketResult/>".into()),
        }
    };
    let client = client_of(axum::Router::new().fallback(answer), ACCOUNT).await;
    for _ in 0..3 {
        client.call("s3", "us-east-1", "ListObjectsV2", json!({"Bucket": "data--use1-az4--x-s3"})).await.unwrap();
    }
    assert_eq!(*seen.lock().unwrap(), ["create", "session-1", "session-1", "create", "session-4", "session-4"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_key_is_sent_as_itself_or_refused(key in "[a./% +é\u{7}?#]{1,8}") {
        match our_request("s3", "DeleteObject", "us-east-1", &json!({"Bucket": "a.b", "Key": key})) {
            Ok(request) => {
                let path = percent_encoding::percent_decode_str(&request.url).decode_utf8_lossy();
                prop_assert_eq!(path, format!("https://s3.us-east-1.amazonaws.com/a.b/{key}"));
            }
            Err(_) => prop_assert!(key == "." || key == ".."),
        }
    }

    #[test]
    fn text_comes_back_from_xml_as_it_went_in(key in "([a <>&'\"\r\n\t;#é😀]|&amp;|\\]\\]>){1,8}") {
        let params = json!({"Bucket": "a", "Delete": {"Objects": [{"Key": key}]}});
        let sent = our_request("s3", "DeleteObjects", "us-east-1", &params).unwrap().body;
        let echo = sent.replace("<Object>", "<Deleted>").replace("</Object>", "</Deleted>");
        prop_assert_eq!(our_reading("s3", "DeleteObjects", 200, &body(&echo)).unwrap(), json!({"Deleted": [{"Key": key}]}));
    }

    #[test]
    fn any_reply_is_an_object_or_an_error(
        text in r#"(</?(Buckets|Bucket|Name|Code|Error|ListRolesResult|regionInfo)/?>|[\[\]{}:,1&é]|"(QueueUrls|Functions|__type)"){0,9}"#,
        status in prop::sample::select(vec![200, 204, 301, 400, 503]),
    ) {
        for (service, call) in LISTINGS {
            let read = our_reading(service, call, status, &body(&text));
            prop_assert!(read.ok().is_none_or(|value| status < 300 && value.is_object()));
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_is_an_error(length in 1..74usize) {
        let whole = "<ListAllMyBucketsResult><Buckets><Bucket><Name>a</Name></Bucket></Buckets></ListAllMyBucketsResult>";
        prop_assert!(our_reading("s3", "ListBuckets", 200, &body(&whole[..length])).is_err());
    }
}
