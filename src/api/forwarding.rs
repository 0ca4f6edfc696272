//! Who sent a request, when proxies may stand between.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Gives the client's address, and removes the claims about it that nobody trusted vouches for.
pub fn identify(peer: IpAddr, trusted: &[IpNet], headers: &mut HeaderMap) -> IpAddr {
    let is_trusted = |address: IpAddr| trusted.iter().any(|range| range.contains(&address));
    if !is_trusted(peer) {
        while let Some(name) = headers.keys().find(|name| is_forwarding(name)).cloned() {
            headers.remove(name);
        }
        return peer;
    }
    let mut client = peer;
    let lines = headers.get_all(FORWARDED_FOR).iter().rev();
    // Each proxy appends, so whatever is left of the first stranger is that stranger's own word.
    for hop in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map_while(hop) {
        client = hop;
        if !is_trusted(hop) {
            break;
        }
    }
    let text = HeaderValue::try_from(client.to_string()).expect("an address is ASCII");
    headers.insert(FORWARDED_FOR, text);
    client
}

fn hop(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim();
    let address =
        text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip()));
    Some(address.ok()?.to_canonical())
}

pub fn is_forwarding(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("x-forwarded-")
        || matches!(
            name,
            "forwarded" | "x-real-ip" | "x-client-ip" | "true-client-ip" | "cf-connecting-ip"
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_rightmost_hop_that_is_not_trusted() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lines, client) in [
            ("192.0.2.9", &["192.0.2.1"][..], "192.0.2.9"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["192.0.2.1, 192.0.2.2, 10.0.0.2"], "192.0.2.2"),
            ("10.0.0.1", &["192.0.2.1", "192.0.2.2:443", "::ffff:10.0.0.2"], "192.0.2.2"),
            ("10.0.0.1", &["[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["192.0.2.1, unknown, 10.0.0.2"], "10.0.0.2"),
        ] {
            let mut headers = lines.iter().map(|l| (FORWARDED_FOR, l.parse().unwrap())).collect();
            assert_eq!(identify(peer.parse().unwrap(), &trusted, &mut headers).to_string(), client);
        }
    }
}
