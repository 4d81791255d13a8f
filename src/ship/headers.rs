//! The headers that authenticate a request. Their values are never shown.

use std::cmp::Reverse;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, Reason, Result};

/// A shorter word is no secret, and hiding it would garble a message.
const SHORTEST_SECRET: usize = 4;

const FORM: &str = "write each as `Name: value`, in a file of UTF-8";

#[derive(Default)]
pub struct Headers(pub HeaderMap);

impl Headers {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
        let mut headers = HeaderMap::new();
        for (line, number) in lines.zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let refusal = |cause: &str, hint: &str| {
                Error::new(Reason::BadUsage, format!("line {number} of the headers {cause}"))
                    .hint(hint)
            };
            let malformed = || refusal("is malformed", FORM);
            let (name, value) = parse_line(line).ok_or_else(malformed)?;
            if name.as_str().starts_with("content-") || name == header::TRANSFER_ENCODING {
                return Err(refusal("describes the body, which wardfs does itself", "remove it"));
            } else if value.is_empty() {
                return Err(refusal("has no value", FORM));
            } else if value.to_str().is_err() {
                return Err(refusal("has a character that is not ASCII", "type the line anew"));
            } else if headers.try_insert(name, value).map_err(|_| malformed())?.is_some() {
                return Err(refusal("repeats a name", "keep one of the two"));
            }
        }
        // Without its tenant, the record would go to another.
        if headers.is_empty() {
            return Err(Error::new(Reason::BadUsage, "the file of headers holds none").hint(FORM));
        }
        Ok(Self(headers))
    }

    pub fn tenant(&self) -> &[u8] {
        self.0.get("x-scope-orgid").map_or(b"", HeaderValue::as_bytes)
    }

    /// A collector's complaint may quote a part of a value, or escape the signs between its parts.
    pub fn hide_in(&self, text: &str) -> String {
        let is_sign = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
        let mut secrets = Vec::new();
        for (name, value) in &self.0 {
            let value = value.to_str().unwrap_or_default();
            let scheme = value.split_once(' ').filter(|_| name == header::AUTHORIZATION);
            let secret = scheme.map_or(value, |(_, credentials)| credentials);
            secrets.extend(secret.split(is_sign).chain([secret]));
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

fn parse_line(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it() {
        for text in [
            "\u{feff}# Loki\r\nA: b c\r\n\u{feff}X-Scope-OrgID:d\r\n",
            "# Loki\rA: b c\rX-Scope-OrgID: d",
            "\n  a :\u{a0}b c\u{a0}\n\nx-scope-orgid:\td \n",
        ] {
            let headers = Headers::parse(text.as_bytes()).unwrap();
            assert_eq!((headers.0["a"].as_bytes(), headers.tenant()), (&b"b c"[..], &b"d"[..]));
        }
    }

    #[test]
    fn a_file_that_would_mislead_is_refused() {
        for (text, cause) in [
            ("# nothing\n", "holds none"),
            ("A: b\r\nX-Scope-OrgID: \r\n", "line 2 of the headers has no value"),
            ("A: b\na: c", "line 2 of the headers repeats"),
            ("A: Bearer\u{a0}b", "not ASCII"),
            ("A\0:\0 \0b\0", "UTF-8"),
            ("Content-Type: text/plain", "describes the body"),
        ] {
            let error = Headers::parse(text.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_part_of_a_value_is_quoted() {
        let headers = b"Cookie: id=hunter2; a=b\nAuthorization: token c2Vj/cmV0+Cg==";
        let hidden = |text| Headers::parse(headers).unwrap().hide_in(text);
        assert_eq!(hidden("hunter2 is over"), "*** is over");
        assert_eq!(hidden("bad token c2Vj/cmV0+Cg=="), "bad token ***");
        assert_eq!(hidden(r"c2Vj\/cmV0"), r"***\/***");
    }
}
