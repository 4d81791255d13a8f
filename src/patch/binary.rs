//! `GIT binary patch`: whole contents, deflated and in git's base 85.

use std::io::{self, Write};

use miniz_oxide::deflate::{CompressionLevel, compress_to_vec_zlib};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the letter that gives its number of bytes.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The old contents come second, for `git apply --reverse`.
pub fn write(old: &[u8], new: &[u8], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "GIT binary patch")?;
    write_literal(new, out)?;
    write_literal(old, out)
}

fn write_literal(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "literal {}", bytes.len())?;
    let deflated = compress_to_vec_zlib(bytes, CompressionLevel::BestSpeed as u8);
    let mut line = Vec::new();
    for piece in deflated.chunks(LENGTHS.len()) {
        line.clear();
        line.push(LENGTHS[piece.len() - 1]);
        line.extend(piece.chunks(4).flat_map(base85));
        line.push(b'\n');
        out.write_all(&line)?;
    }
    writeln!(out)
}

/// Unlike other base 85 encodings, git's pads a short group and keeps all five digits.
fn base85(group: &[u8]) -> [u8; 5] {
    let value = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
    [4, 3, 2, 1, 0].map(|place| DIGITS[(value / 85u32.pow(place) % 85) as usize])
}
