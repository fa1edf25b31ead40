//! The stored form of a compiled library: a line of text, then the shared object.
//!
//! The system's loader crashes on a file that is cut short, and our tables mean nothing in a
//! library of another version, so both are caught first.

use hmac_sha256::Hash;
use se_core::{Error, Result};

const MAGIC: &str = "stream-executor host library";
const VERSION: u32 = 1;

fn heading(object: &[u8]) -> String {
    let digest: String = Hash::hash(object).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{MAGIC} {VERSION} {digest}\n")
}

pub(super) fn seal(object: &[u8]) -> Vec<u8> {
    [heading(object).as_bytes(), object].concat()
}

pub(super) fn open(bytes: &[u8]) -> Result<&[u8]> {
    let length = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (found, object) = bytes.split_at(length);
    if found == heading(object).as_bytes() {
        return Ok(object);
    }
    let problem = if found.starts_with(format!("{MAGIC} {VERSION} ").as_bytes()) {
        "is damaged"
    } else if found.starts_with(MAGIC.as_bytes()) {
        "was made by another version of se-kernel"
    } else {
        "was not made by se-kernel"
    };
    Err(Error::invalid(format!("the host library of {} bytes {problem}", bytes.len()))
        .with_help("compile it again from its source"))
}
