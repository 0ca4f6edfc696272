//! `hookwal serve`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::maybe_done;
use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::place::Place;
use super::{admin_token, descriptors, reload, signals};
use crate::api::{self, Access, App, Port, Role};
use crate::config::parse_listen;
use crate::observe::Metrics;
use crate::relay::{Relay, Setup};
use crate::store::Storage;

/// Connections wait this long for the replay. After that they are served, if only with 503.
const SHORT_REPLAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// The address to serve on [default: 127.0.0.1:3000]
    #[arg(long, env = "HOOKWAL_LISTEN", value_name = "ADDR", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut builder = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let served = runtime.block_on(serve(arguments));
    // Name lookups that hang, or a replay that was interrupted, must not hold up the exit.
    runtime.shutdown_background();
    served
}

async fn serve(Arguments { place, listen }: Arguments) -> anyhow::Result<()> {
    let (config, data_dir) = place.load()?;
    let address = listen.unwrap_or(config.server.listen);
    let side_addresses = [config.server.ingest_listen, config.server.metrics_listen];
    for address in side_addresses.into_iter().flatten().chain([address]) {
        ensure!(
            !place.demo || address.ip().is_loopback(),
            "--demo has no token, so it listens only on loopback, not on {address}"
        );
    }
    let (stop, hangups) = (stop_signal()?, signal(SignalKind::hangup())?);
    let fixed = reload::fixed_settings(&config);
    let sockets = descriptors::share_out(config.server.max_connections);
    let storage = Storage::lock(&data_dir)?;
    let access = match place.demo {
        true => Access::Demo,
        false => Access::Token(admin_token::load_or_make(&data_dir)?),
    };
    let ports = Port::bind_all(address, &config.server)?;
    let metrics = Arc::new(Metrics::default());
    let app = App::new(config.server.clone(), access, metrics.clone());
    app.set_sender_rate(config.server.sender_rate);

    let booting = async {
        let setup = Setup { config, storage, metrics, sockets: sockets.outbound };
        let relay = Arc::new(Relay::boot(setup).await?);
        anyhow::Ok(app.relay.get_or_init(|| relay))
    };
    let mut booting = std::pin::pin!(maybe_done(booting));
    let _ = tokio::time::timeout(SHORT_REPLAY, &mut booting).await;
    if !matches!(booting.as_mut().output_mut(), Some(Err(_))) {
        ports.iter().for_each(|port| announce(port, place.demo));
    }
    let serving = tokio::spawn(api::serve(ports, app.clone(), sockets.inbound));
    let mut stop = std::pin::pin!(stop);
    tokio::select! {
        biased;
        () = &mut booting => {}
        () = &mut stop => return Ok(()),
    }
    let relay = booting.take_output().expect("the boot has ended")?;
    crate::observe::spawn_vital("running schedules", relay.clone().run_schedules());
    tokio::spawn(reload::on_each(hangups, place, fixed, app.clone(), relay.clone()));

    stop.await;
    tracing::info!("stopping");
    app.stopping.cancel();
    let (served, ()) = tokio::join!(serving, relay.wind_down());
    relay.close().await;
    Ok(served?)
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    // Once it has a handler, a limit on file size is an error of the write, like a full disk.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    signals::stop()
}

fn announce(port: &Port, demo: bool) {
    let url = port.url();
    match port.role {
        Role::Main => tracing::info!("listening on {url}"),
        Role::Ingest => tracing::info!("taking webhooks at {url}"),
        Role::Metrics => tracing::info!("serving metrics at {url}"),
    }
    if demo && port.role == Role::Main {
        let envelope =
            format!(r#"{{"url": "{url}/test-destination", "body": {{"hello": "world"}}}}"#);
        tracing::info!("send a webhook:\n\n  curl {url}/relay -d '{envelope}'\n");
    }
}
