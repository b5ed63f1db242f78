//! Emptying the outbox.

use sandlot_core::Span;

use super::worker::{Next, Worker};
use crate::{Error, Result, Undelivered};

impl Worker {
    pub(super) async fn deliver(&self) -> Result<Next> {
        let (stream, _turn) = (self.subject(), self.control.0.signals.deliveries.acquire().await);
        let name = stream.split(' ').next().unwrap_or_default();
        let channel = self.control.0.channels.iter().find(|channel| channel.name() == name);
        loop {
            let Some(event) = self.control.read().await?.next_in_outbox(stream).await? else { return Ok(None) };
            let notice = self.control.notice(event).await?;
            let outcome = match channel {
                Some(channel) => channel.deliver(&self.control, &notice).await,
                // During a change of configuration, another replica may have it.
                None if self.now() < notice.event.at + Span::days(1) => return Ok(self.after(Span::minutes(1))),
                None => Err(Undelivered::Never(format!("{name} is no longer configured"))),
            };
            match outcome {
                Ok(()) => {}
                Err(Undelivered::Never(why)) => {
                    tracing::error!(why, event = notice.event.number, "a message cannot be delivered")
                }
                Err(Undelivered::Later { why, after }) => {
                    self.retry_after.get_or_init(|| after.unwrap_or_default());
                    return Err(Error::Conflict(why));
                }
            }
            let mut work = self.begin().await?;
            work.db.take_from_outbox(stream, &notice.event).await?;
            work.commit().await?;
        }
    }
}
