//! A TCP proxy in which one connection hangs, as when a host freezes or a route drops packets.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

pub struct FreezingProxy {
    pub address: SocketAddr,
    frozen: Arc<AtomicBool>,
}

impl FreezingProxy {
    /// The first client to send `trigger` gets nothing more through, and stays connected.
    pub fn to(server: String, trigger: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), frozen: Arc::default() };
        let frozen = proxy.frozen.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, frozen) = (server.clone(), frozen.clone());
                thread::spawn(move || {
                    carry(&client, &TcpStream::connect(server)?, trigger, &frozen)
                });
            }
        });
        proxy
    }

    pub fn has_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }
}

fn carry(
    mut client: &TcpStream,
    mut server: &TcpStream,
    trigger: &str,
    frozen: &AtomicBool,
) -> io::Result<()> {
    let (mut answers, mut asker) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut asker));
    let mut buffer = [0; 16 << 10];
    while let Ok(len @ 1..) = client.read(&mut buffer) {
        let is_trigger = memchr::memmem::find(&buffer[..len], trigger.as_bytes()).is_some();
        if is_trigger && !frozen.swap(true, Relaxed) {
            io::copy(&mut client, &mut io::sink())?;
            break;
        }
        server.write_all(&buffer[..len])?;
    }
    server.shutdown(Shutdown::Both)
}
