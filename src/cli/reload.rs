//! Reloading the config file on SIGHUP.

use std::sync::Arc;

use tokio::signal::unix::Signal;

use super::place::Place;
use crate::api::App;
use crate::config::Config;
use crate::relay::Relay;

/// The settings that only a start takes on.
pub fn fixed_settings(config: &Config) -> String {
    let server = crate::config::Server { sender_rate: None, ..config.server.clone() };
    format!("{server:?} {:?}", config.storage)
}

pub async fn on_each(
    mut hangups: Signal,
    place: Place,
    fixed: String,
    app: Arc<App>,
    relay: Arc<Relay>,
) {
    let place = Arc::new(place);
    while hangups.recv().await.is_some() {
        let reloading = async {
            let place = place.clone();
            let (config, _) = tokio::task::spawn_blocking(move || place.load()).await??;
            let needs_restart = fixed_settings(&config) != fixed;
            let sender_rate = config.server.sender_rate;
            relay.reload(config).await.map_err(|rejection| anyhow::anyhow!(rejection.message))?;
            app.set_sender_rate(sender_rate);
            anyhow::Ok(needs_restart)
        };
        match reloading.await {
            Ok(false) => tracing::info!("reloaded the configuration"),
            Ok(true) => tracing::warn!(
                "reloaded the configuration, but changes to [server] and [storage] need a restart"
            ),
            Err(error) => tracing::error!("kept the old configuration: {error:#}"),
        }
    }
}
