//! Tells systemd how the process is doing.

pub(super) use sd_notify::NotifyState;
use tracing::warn;

/// Does nothing unless the service manager asked to be told.
pub(super) fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(state) {
        warn!("could not send the process's state to systemd: {error}");
    }
}
