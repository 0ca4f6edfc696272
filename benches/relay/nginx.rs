//! The yardstick: nginx as a keep-alive proxy that stores, signs and logs nothing.

use std::fs;
use std::net::SocketAddr;

use anyhow::Result;

use crate::bench::Bench;
use crate::peer::{Peer, free_address, listening};
use crate::process::Process;
use crate::tls::{Sides, Tls};

/// One worker for each of the subject's cores, all on one port.
pub async fn start(bench: &Bench, receiver: SocketAddr, tls: Sides<'_>) -> Result<Peer> {
    let (address, mut processes) = (free_address()?, Vec::new());
    for _ in bench.subject_cores() {
        let scratch = bench.scratch()?;
        fs::write(scratch.path().join("nginx.conf"), config(bench, address, receiver, tls))?;
        let mut command = Process::command(bench.subject_cores(), "nginx");
        // Debian leaves nginx's folder off the path of ordinary users.
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH")?));
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch.path());
        processes.push(listening(&mut command, scratch, address).await?);
    }
    Ok(Peer { processes, address })
}

/// With no master, the process that is started and measured is a worker. The buffers take a
/// small request in one read, and keep every body off the disk.
fn config(bench: &Bench, address: SocketAddr, receiver: SocketAddr, tls: Sides) -> String {
    let senders = u32::from(bench.options.senders);
    let connections = 4 * senders + 64;
    let largest_body = bench.bodies.lengths().max().unwrap_or_default();
    let serving = tls.inbound.map_or_else(String::new, |Tls { cert, key, .. }| {
        format!(" ssl; ssl_certificate {cert:?}; ssl_certificate_key {key:?}")
    });
    let (scheme, trusting) = match tls.outbound {
        Some(Tls { ca, .. }) => {
            ("https", format!("proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca:?};"))
        }
        None => ("http", String::new()),
    };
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
        listen {address} backlog=4096 reuseport{serving};
        ssl_protocols TLSv1.3;
        location / {{
            proxy_pass {scheme}://receiver;
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_name localhost;
            {trusting}
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"#
    )
}
