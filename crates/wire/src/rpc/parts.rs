//! Bounds what decoding a message can allocate. An empty entry of a list is two bytes on the wire
//! and up to two hundred in memory, so the size of a frame alone does not.

use prost::encoding::{WireType, decode_key, decode_varint};

/// In one message, so also in any one list.
pub const MAX_ENTRIES: usize = 1_000_000;
/// At all depths together. A resource request from a Java client has twelve.
pub const MAX_PARTS: usize = 12_000_000;
/// The decoder refuses whatever nests deeper.
const MAX_DEPTH: usize = 100;

/// Whether it holds too many messages and strings. Looks into byte strings as well, since launch
/// contexts travel as such.
pub fn has_too_many(message: &[u8]) -> bool {
    message.len() > 2 * MAX_ENTRIES && count(message, MAX_DEPTH).is_none()
}

/// `None` past a limit.
fn count(mut message: &[u8], depth: usize) -> Option<usize> {
    let (mut entries, mut parts) = (0, 0);
    while depth > 0
        && let Some(part) = next_part(&mut message)
    {
        entries += 1;
        parts += 1 + count(part, depth - 1)?;
        if entries > MAX_ENTRIES || parts > MAX_PARTS {
            return None;
        }
    }
    Some(parts)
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
        assert_eq!(count(&[&number[..], group, float, nested, b"\x0a\x02hi"].concat(), 9), Some(4));
        assert_eq!(count(b"\x0a\x7f", 9), Some(0));
    }
}
