//! The yardstick: nginx as a keep-alive proxy that stores, signs and logs nothing.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

use crate::process::Process;
use crate::trial::Bench;
use crate::wire::Connection;

pub async fn start(bench: &Bench, receiver: SocketAddr) -> Result<(Process, SocketAddr)> {
    // nginx cannot listen on port 0, so borrow a free port from the kernel.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let scratch = bench.scratch()?;
    fs::write(scratch.path().join("nginx.conf"), config(bench, address, receiver))?;

    let mut command = Process::command(bench.cores.subject, "nginx");
    // Debian leaves nginx's folder off the path of ordinary users.
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH")?));
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch.path());
    let mut process = Process::spawn(&mut command, scratch)?;
    process
        .wait_for("listener", async |_| Connection::open(address).await.ok())
        .await
        .context("nginx did not start; benches/run installs it")?;
    Ok((process, address))
}

/// With no master, the process that is started and measured is the one worker. The buffers take a
/// small request in one read, and keep every body off the disk.
fn config(bench: &Bench, address: SocketAddr, receiver: SocketAddr) -> String {
    let senders = u32::from(bench.options.senders);
    let connections = 4 * senders + 64;
    let largest_body = bench.bodies.lengths().max().unwrap_or_default();
    format!(
        r#"daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections {connections}; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_header_buffer_size 4k;
    client_body_buffer_size {largest_body};
    client_max_body_size 0;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    upstream receiver {{
        server {receiver};
        keepalive {senders};
        keepalive_requests 1000000000;
    }}
    server {{
        listen {address} backlog=4096;
        location / {{
            proxy_pass http://receiver;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"#
    )
}
