//! The Slack app.
