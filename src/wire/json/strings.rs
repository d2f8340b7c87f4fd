//! Finds the end of a JSON string without decoding it.

/// How many bytes of a string are tested at once.
const BLOCK: usize = 64;

/// Where the string ends whose opening quote is at `at`.
pub(crate) fn closing_quote(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr::memchr(b'"', json.get(at + 1..)?)?;
        let backslashes = json.get(..at)?.iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(at);
        }
        // Text with one quote tends to have many, and a search for each would be dear.
        while json.get(at - 1..).and_then(<[u8]>::first_chunk).is_some_and(has_only_escaped_quotes)
        {
            at += BLOCK;
        }
    }
}

/// Whether each quote after the first two bytes follows exactly one backslash. It has no branches,
/// so that the compiler uses vector instructions.
fn has_only_escaped_quotes(block: &[u8; BLOCK + 2]) -> bool {
    let triples = block.iter().zip(&block[1..]).zip(&block[2..]);
    !triples.fold(false, |may_end, ((first, second), third)| {
        may_end | ((*third == b'"') & ((*second != b'\\') | (*first == b'\\')))
    })
}
