//! Emptying the outbox.

use super::worker::{Next, Worker};
use crate::{Error, Result, Undelivered};

impl Worker {
    pub(super) async fn deliver(&self) -> Result<Next> {
        let (stream, _turn) = (self.subject(), self.control.0.signals.deliveries.acquire().await);
        let name = stream.split(' ').next().unwrap_or_default();
        let channel = self.control.0.channels.iter().find(|channel| channel.name() == name);
        // A process without the channel, such as a reaper that has no secrets, leaves its messages to one that has it.
        let Some(channel) = channel else { return Ok(self.after(sandlot_core::Span::minutes(1))) };
        loop {
            let Some(event) = self.control.read().await?.next_in_outbox(stream).await? else { return Ok(None) };
            let notice = self.control.notice(event).await?;
            match channel.deliver(&self.control, &notice).await {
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
