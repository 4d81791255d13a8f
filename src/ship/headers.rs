//! The headers that authenticate a request. Their values are never shown.

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, Reason, Result};

/// A shorter word is no secret, and hiding it would garble a message.
const SHORTEST_SECRET: usize = 4;

pub struct Headers(pub HeaderMap);

impl Headers {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut headers = HeaderMap::new();
        for (line, number) in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..) {
            if line.is_empty() || line.starts_with(b"#") {
                continue;
            }
            let refusal = |cause: &str, hint: &str| {
                Error::new(Reason::BadUsage, format!("line {number} of the headers {cause}"))
                    .hint(hint)
            };
            let malformed = || refusal("is malformed", "write each as `Name: value`");
            let (name, value) = parse_line(line).ok_or_else(malformed)?;
            if name.as_str().starts_with("content-") || name == header::TRANSFER_ENCODING {
                return Err(refusal("describes the body, which wardfs does itself", "remove it"));
            }
            headers.try_insert(name, value).map_err(|_| malformed())?;
        }
        Ok(Self(headers))
    }

    pub fn tenant(&self) -> &[u8] {
        self.0.get("x-scope-orgid").map_or(b"", HeaderValue::as_bytes)
    }

    /// A collector's complaint may quote the request.
    pub fn hide_in(&self, text: &str) -> String {
        let words =
            self.0.values().filter_map(|value| value.as_bytes().rsplit(|&b| b == b' ').next());
        words.filter(|word| word.len() >= SHORTEST_SECRET).fold(text.to_owned(), |text, word| {
            text.replace(&*String::from_utf8_lossy(word), "***")
        })
    }
}

fn parse_line(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
    let mut value = HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::from_bytes(name.trim_ascii()).ok()?, value))
}
