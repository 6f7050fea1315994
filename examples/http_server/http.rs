//! HTTP/1.1 without any I/O: bytes in, bytes out.

use std::io::Write;
use std::mem::MaybeUninit;

use httparse::{Header, Request, Status};

/// The most that a request may take, head and body.
pub const SIZE_LIMIT: usize = 8 << 10;
const MOST_HEADERS: usize = 64;

/// What a connection has received and not yet answered, and answered and not yet sent.
pub struct Connection {
    input: [u8; SIZE_LIMIT],
    filled: usize,
    pub output: Vec<u8>,
    /// The last answer has been given.
    pub is_closing: bool,
}

impl Connection {
    pub fn new() -> Self {
        Self { input: [0; SIZE_LIMIT], filled: 0, output: Vec::new(), is_closing: false }
    }

    /// Whether no request has begun.
    #[allow(dead_code, reason = "the benchmarks share this file")]
    pub fn is_idle(&self) -> bool {
        self.filled == 0
    }

    /// Where to read to. It is never empty before the connection is closing.
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.input[self.filled..]
    }

    /// Takes in `len` bytes that were read to `room`, and answers each request that is complete.
    #[inline(never)]
    pub fn receive(&mut self, len: usize, may_keep_alive: bool) {
        self.filled += len;
        let mut start = 0;
        while start < self.filled && !self.is_closing {
            let answer = match parse(&self.input[start..self.filled]) {
                Ok(None) => break,
                Ok(Some((len, answer))) => {
                    start += len;
                    answer
                }
                Err(status) => Answer { status, body: "", is_head: false, keeps_alive: false },
            };
            self.is_closing = !answer.keeps_alive || !may_keep_alive;
            answer.write(self.is_closing, &mut self.output);
        }
        self.input.copy_within(start..self.filled, 0);
        self.filled -= start;
    }
}

struct Answer {
    status: &'static str,
    body: &'static str,
    is_head: bool,
    keeps_alive: bool,
}

impl Answer {
    fn write(&self, is_last: bool, output: &mut Vec<u8>) {
        let Self { status, body, .. } = self;
        let connection = if is_last { "close" } else { "keep-alive" };
        let allow = if status.starts_with("405") { "Allow: GET, HEAD\r\n" } else { "" };
        write!(
            output,
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Connection: {connection}\r\n{allow}\r\n{}",
            body.len(),
            if self.is_head { "" } else { body },
        )
        .expect("a vector takes any bytes");
    }
}

/// The length of the first request and its answer, if it is complete. An error is a status.
fn parse(input: &[u8]) -> Result<Option<(usize, Answer)>, &'static str> {
    const TOO_LARGE: &str = "431 Request Header Fields Too Large";
    let mut headers = [MaybeUninit::uninit(); MOST_HEADERS];
    let mut request = Request::new(&mut []);
    let head_len = match request.parse_with_uninit_headers(input, &mut headers) {
        Ok(Status::Complete(len)) => len,
        Ok(Status::Partial) if input.len() < SIZE_LIMIT => return Ok(None),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(TOO_LARGE),
        Err(_) => return Err("400 Bad Request"),
    };
    let len = head_len.saturating_add(body_len(request.headers)?);
    if len > SIZE_LIMIT {
        return Err("413 Content Too Large");
    }

    let (status, body) = match (request.method, request.path.and_then(|it| it.split('?').next())) {
        (Some("GET" | "HEAD"), Some("/")) => ("200 OK", "Hello, world!\n"),
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "There is only /.\n"),
        _ => ("405 Method Not Allowed", ""),
    };
    let asks_for = |option: &[u8]| {
        let mut options =
            values(request.headers, "connection").flat_map(|it| it.split(|&c| c == b','));
        options.any(|it| it.trim_ascii().eq_ignore_ascii_case(option))
    };
    let keeps_alive =
        !asks_for(b"close") && (request.version == Some(1) || asks_for(b"keep-alive"));
    let is_head = request.method == Some("HEAD");
    Ok((len <= input.len()).then_some((len, Answer { status, body, is_head, keeps_alive })))
}

/// Any doubt about where a request ends is an error, or a proxy in front could be made to disagree.
fn body_len(headers: &[Header<'_>]) -> Result<usize, &'static str> {
    if values(headers, "transfer-encoding").next().is_some() {
        return Err("501 Not Implemented");
    }
    let mut lengths = values(headers, "content-length");
    match (lengths.next(), lengths.next()) {
        (None, _) => Ok(0),
        (Some(digits @ [_, ..]), None) if digits.iter().all(u8::is_ascii_digit) => {
            Ok(String::from_utf8_lossy(digits).parse().unwrap_or(usize::MAX))
        }
        _ => Err("400 Bad Request"),
    }
}

fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
}
