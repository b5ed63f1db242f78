//! Patterns for errors and ARNs.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::CallError;

/// `Code` or `Code: text`.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct ErrorPattern {
    code: WildMatch,
    text: String,
}

impl From<String> for ErrorPattern {
    fn from(pattern: String) -> Self {
        let (code, text) = pattern.split_once(": ").unwrap_or((&pattern, ""));
        Self { code: WildMatch::new(code), text: text.to_lowercase() }
    }
}

impl ErrorPattern {
    pub fn any(patterns: &[Self], error: &CallError) -> bool {
        patterns.iter().any(|pattern| {
            error.codes().any(|code| pattern.code.matches(code)) && error.message.to_lowercase().contains(&pattern.text)
        })
    }
}

/// Matches part by part, as IAM does. Were a `*` to reach across parts, a tenant could get a name past the guardrails
/// that the cleaner would keep.
pub(crate) fn arn_matches(pattern: &str, arn: &str) -> bool {
    let parts = |text| str::splitn(text, 6, ':').collect::<Vec<_>>();
    let (patterns, parts) = (parts(pattern), parts(arn));
    patterns.len() == parts.len() && patterns.iter().zip(parts).all(|(glob, part)| WildMatch::new(glob).matches(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_protected_name_hidden_in_a_path_does_not_match() {
        let pattern = "arn:*:iam::*:role/aws-controltower-*";
        assert!(arn_matches(pattern, "arn:aws:iam::111111111111:role/aws-controltower-Admin"));
        assert!(!arn_matches(pattern, "arn:aws:iam::111111111111:role/x/aws-controltower-Admin"));
        assert!(!arn_matches(pattern, "arn:aws:iam::111111111111:role/x:role/aws-controltower-Admin"));
    }
}
