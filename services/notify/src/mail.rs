use std::time::Duration;

use async_trait::async_trait;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp::authentication::Credentials,
};
use sandlot_control::{Channel, Control, Notice, Undelivered, required_secret};
use sandlot_core::{Email, Event, Invalid};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailConfig {
    /// `smtp://host:587`, which insists on STARTTLS unless the host is this machine, or `smtps://host:465`.
    #[schemars(with = "String")]
    pub server: Url,
    /// Such as `sandlot <sandlot@example.com>`.
    pub from: String,
    /// Its password comes from `SANDLOT_MAIL_PASSWORD`.
    pub username: Option<String>,
}

pub struct Mail {
    transport: Transport,
    from: Mailbox,
}

impl Mail {
    pub fn new(config: &MailConfig) -> Result<Self, Invalid> {
        let (server, bad_server) = (&config.server, |problem: &str| Invalid::new("mail.server", problem));
        if !server.username().is_empty() || server.password().is_some() {
            return Err(bad_server(
                "take the login out of it; set mail.username, and SANDLOT_MAIL_PASSWORD in the environment",
            ));
        }
        let builder = match (server.scheme(), server.host_str()) {
            ("smtp", Some(host)) if sandlot_core::is_local(host) => {
                Ok(Transport::builder_dangerous(host.trim_matches(['[', ']'])))
            }
            ("smtp", Some(host)) => Transport::starttls_relay(host),
            ("smtps", Some(host)) => Transport::relay(host),
            _ => return Err(bad_server("write it like smtp://mail.example.com:587 or smtps://mail.example.com:465")),
        };
        let mut builder =
            builder.map_err(|error| bad_server(&error.to_string()))?.timeout(Some(Duration::from_secs(20)));
        if let Some(port) = server.port() {
            builder = builder.port(port);
        }
        if let Some(username) = &config.username {
            let password = required_secret("mail.username", "SANDLOT_MAIL_PASSWORD")?;
            builder = builder.credentials(Credentials::new(username.clone(), password.expose_secret().into()));
        }
        let from = config
            .from
            .trim()
            .parse()
            .map_err(|_| Invalid::new("mail.from", "write it like \"sandlot <sandlot@example.com>\""))?;
        Ok(Self { transport: builder.build(), from })
    }

    /// Connects and signs in, and sends nothing.
    pub async fn check(&self) -> Result<(), String> {
        self.transport.test_connection().await.map(drop).map_err(|error| error.to_string())
    }

    fn letter(&self, notice: &Notice, to: &Email) -> Result<Message, Box<dyn std::error::Error>> {
        let event = &notice.event;
        let mut body = format!("{}.\n\n{}\n\n", notice.title, event.detail);
        if let Some(lease) = &notice.lease {
            let sandbox =
                lease.sandbox_id.as_ref().map(|id| format!("{} {id}", lease.sandbox_kind)).unwrap_or_default();
            let expiry = lease
                .expires_at
                .filter(|_| lease.stop.is_none())
                .map(|time| time.strftime("%a %-d %b %Y, %H:%M UTC").to_string());
            let spent = format!("{} of {}", lease.spent, lease.budget);
            let facts = [
                ("Purpose", &lease.purpose),
                ("Owner", &lease.owner),
                ("Sandbox", &sandbox),
                ("Spent", &spent),
                ("Expires", &expiry.unwrap_or_default()),
            ];
            body.extend(
                facts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}\n")),
            );
            body.push('\n');
        }
        body += &format!("{}\n", notice.url);
        // The same for a repeat, so that mail programs show it once.
        let id = format!("<sandlot.{}.{}@{}>", event.number, event.at.as_millisecond(), self.from.email.domain());
        let letter = Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, to.as_str().parse()?))
            .subject(&notice.title);
        Ok(letter.message_id(Some(id)).header(ContentType::TEXT_PLAIN).body(body)?)
    }
}

#[async_trait]
impl Channel for Mail {
    fn name(&self) -> &str {
        "mail"
    }

    fn wants(&self, event: &Event) -> bool {
        event.kind.is_news()
    }

    /// One letter each, so that a mailbox that is gone costs the others nothing.
    async fn deliver(&self, _: &Control, notice: &Notice) -> Result<(), Undelivered> {
        let mut outcome = Ok(());
        for to in &notice.recipients {
            let refusal = match self.letter(notice, to).map_err(|error| error.to_string()) {
                Err(unwritable) => unwritable,
                Ok(letter) => match self.transport.send(letter).await {
                    Ok(_) => continue,
                    // Other permanent codes, such as a wrong password, are about the set-up, which an admin can mend.
                    Err(error) if error.status().is_some_and(|code| (550..=553).contains(&u16::from(code))) => {
                        error.to_string()
                    }
                    Err(error) => {
                        return Err(Undelivered::Later {
                            why: format!("the mail server failed: {error}"),
                            after: None,
                        });
                    }
                },
            };
            outcome = Err(Undelivered::Never(format!("mail to {to} was refused: {refusal}")));
        }
        outcome
    }
}
