//! Bounds what decoding a message can allocate. An empty entry of a list is two bytes on the wire
//! and up to two hundred in memory, so the size of a frame alone does not.

use prost::encoding::{WireType, decode_key, decode_varint};

/// 100,000 asks that each name a host and a rack have under four million.
pub const MAX_PARTS: usize = 5_000_000;
/// The decoder refuses whatever nests deeper.
const MAX_DEPTH: usize = 100;

/// Whether it holds too many messages and strings, at any depth. Looks into byte strings as well,
/// since launch contexts travel as such.
pub fn has_too_many(message: &[u8]) -> bool {
    message.len() > 2 * MAX_PARTS && count(message, MAX_DEPTH) > MAX_PARTS
}

fn count(mut message: &[u8], depth: usize) -> usize {
    let mut parts = 0;
    while parts <= MAX_PARTS
        && let Some(part) = next_part(&mut message)
    {
        parts += 1 + depth.checked_sub(1).map_or(0, |depth| count(part, depth));
    }
    parts
}

/// `None` at the end, or where the bytes stop being a message.
fn next_part<'a>(message: &mut &'a [u8]) -> Option<&'a [u8]> {
    while !message.is_empty() {
        let skipped = match decode_key(message).ok()?.1 {
            WireType::LengthDelimited => {
                let length = decode_varint(message).ok()?.try_into().ok()?;
                return message.split_off(..length);
            }
            WireType::Varint => decode_varint(message).map(|_| 0).ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        message.split_off(..skipped)?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_counted_at_every_depth_and_past_other_fields() {
        let (number, group, float) = (b"\x08\xff\x01", b"\x13\x14", b"\x1d\0\0\0\0");
        let nested = b"\x0a\x04\x0a\x00\x0a\x00";
        assert_eq!(count(&[&number[..], group, float, nested, b"\x0a\x02hi"].concat(), 9), 4);
        assert_eq!(count(b"\x0a\x7f", 9), 0);
    }
}
