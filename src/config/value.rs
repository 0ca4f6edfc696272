//! Single values: durations, sizes, numbers, addresses, URLs and names.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;
use ipnet::IpNet;
use smol_str::SmolStr;
use url::Url;

use crate::policy::Rate;

/// Ten of humantime's years, which have 365.25 days.
const MAX_DURATION: Duration = Duration::from_secs(315_576_000);
const MAX_URL_BYTES: usize = 8 * 1024;
const MAX_NAME_BYTES: usize = 128;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // It panics where the parts add up to exactly 2^64 seconds.
    match std::panic::catch_unwind(|| humantime::parse_duration(text.trim())) {
        Ok(Ok(duration)) if duration <= MAX_DURATION => Ok(duration),
        _ => Err(r#"expected a duration of at most 10 years, such as "15s" or "1h 30m""#.into()),
    }
}

/// `100/s`, `5000/min` or `10/30s`.
pub fn parse_rate(text: &str) -> Result<Rate, String> {
    let rate = text.split_once('/').and_then(|(count, per)| {
        let per = per.trim().to_ascii_lowercase();
        let period = period(&per).or_else(|_| period(&format!("1{per}"))).ok()?;
        Some(Rate { count: number(count.trim(), 1..=10_000_000).ok()?, period })
    });
    rate.ok_or_else(|| r#"expected a rate such as "50/s", "100/min" or "10/30s""#.into())
}

pub fn period(text: &str) -> Result<Duration, String> {
    duration_up_to(text, MAX_DURATION)
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    duration_up_to(text, Duration::from_secs(24 * 3600))
}

fn duration_up_to(text: &str, max: Duration) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|duration| (Duration::from_millis(1)..=max).contains(duration))
        .ok_or_else(|| format!("expected a duration from 1ms to {}", format_duration(max)))
}

pub fn size(text: &str, range: RangeInclusive<ByteSize>) -> Result<u64, String> {
    let size = text.parse().ok().filter(|size| range.contains(size));
    size.map(|size: ByteSize| size.as_u64()).ok_or_else(|| {
        format!(r#"expected a size from {} to {}, such as "25MiB""#, range.start(), range.end())
    })
}

pub fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

/// One of several words, in any letter case.
pub fn choice<T: Clone>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        format!("expected {}", words.join(" or "))
    })
}

pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let address = match text.trim().rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => format!("127.0.0.1:{port}"),
        _ => text.trim().into(),
    };
    address.parse().map_err(|_| {
        "expected an address and port, such as 127.0.0.1:3000, localhost:3000 or :3000".into()
    })
}

pub fn network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| r#"expected an IP address or a range, such as "10.0.0.0/8""#.into())
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    let too_long = || format!("a URL may be at most {MAX_URL_BYTES} bytes long");
    if text.len() > MAX_URL_BYTES {
        return Err(too_long());
    }
    let expected = "expected a URL that starts with http:// or https:// and has a host";
    let url = Url::parse(text).map_err(|error| format!("{expected} ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(expected.into());
    }
    // Escaping can make it three times as long.
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(too_long());
    }
    Ok(url)
}

/// `.` and `..` are left out because clients remove them from a URL's path.
pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

pub fn name(text: &str) -> Result<SmolStr, String> {
    is_name(text).then(|| text.into()).ok_or_else(|| {
        format!("a name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_`, `-` or `.`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_takes_localhost_and_a_bare_port() {
        let parsed = ["LocalHost:1", ":2", "[::1]:3"].map(|t| parse_listen(t).unwrap().to_string());
        assert_eq!(parsed, ["127.0.0.1:1", "0.0.0.0:2", "[::1]:3"]);
        for text in ["", "3000", ":65536", "example.com:80"] {
            assert!(parse_listen(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_ends_at_ten_years() {
        assert_eq!(parse_duration("10years"), Ok(MAX_DURATION));
        assert_eq!(parse_duration("0s"), Ok(Duration::ZERO));
        for text in ["", "15", "-1s", "10years 1s", "99999999999999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        let long = format!("http://a/hush{}", "é".repeat(2000));
        for text in ["hush", "ftp://a/hush", "hush:80/a", "http://", "http://a:hush/", &long] {
            assert!(!parse_url(text).unwrap_err().contains("hush"));
        }
    }
}
