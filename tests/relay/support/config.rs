//! Pieces of a config file.

use super::Receiver;

pub const OPEN_SOURCE: &str = "[sources.open]\nverify = 'none'\n";
pub const ALLOW_LOOPBACK: &str = "[egress]\nallow = ['127.0.0.1/32']\n";
pub const RETRY_SOON: &str = "retry = { attempts = 3, base = '20ms', jitter = 0.0 }";
pub const RETRY_IN_AN_HOUR: &str = "retry = { base = '1h' }";
pub const NO_CIRCUIT: &str = "circuit = false";

pub fn destination(name: &str, url: &str, settings: &[&str]) -> String {
    format!("[destinations.{name}]\nurl = '{url}'\n{}\n", settings.join("\n"))
}

/// The source `open` and the destination `app`, which gets all that comes in there.
pub fn app(receiver: &Receiver, settings: &[&str]) -> String {
    format!("{OPEN_SOURCE}{}sources = ['open']\n", destination("app", &receiver.url(), settings))
}
