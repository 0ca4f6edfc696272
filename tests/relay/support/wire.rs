//! Just enough HTTP/1.1 for both ends of a test.

use std::io::{self, BufRead};

use http::{HeaderMap, HeaderName};

pub struct Frame {
    /// The second word of the first line: a request's target, or a response's status.
    pub subject: String,
    pub first_line: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn read_frame(reader: &mut impl BufRead) -> io::Result<Frame> {
    let first_line = read_line(reader)?;
    let subject = first_line.split(' ').nth(1).ok_or(io::ErrorKind::InvalidData)?.to_owned();
    let mut headers = HeaderMap::new();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.append(name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap());
    }
    let mut body = Vec::new();
    if let Some(length) = headers.get("content-length") {
        read_more(reader, &mut body, length.to_str().unwrap().parse().unwrap())?;
    } else if headers.contains_key("transfer-encoding") {
        loop {
            let length = usize::from_str_radix(&read_line(reader)?, 16).unwrap();
            read_more(reader, &mut body, length)?;
            read_line(reader)?;
            if length == 0 {
                break;
            }
        }
    }
    Ok(Frame { subject, first_line, headers, body })
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap())
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.to_owned())
}

fn read_more(reader: &mut impl BufRead, body: &mut Vec<u8>, length: usize) -> io::Result<()> {
    let start = body.len();
    body.resize(start + length, 0);
    reader.read_exact(&mut body[start..])
}
