//! Signed integers in as few bytes as they need: zigzag, then seven bits to a byte.

pub(super) fn write(value: i128, bytes: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 127)) as u128;
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
}

/// Takes one integer from the front of `bytes`.
pub(super) fn read(bytes: &mut &[u8]) -> i128 {
    let mut zigzag = 0_u128;
    for shift in (0..u128::BITS).step_by(7) {
        let Some(byte) = bytes.split_off_first() else { break };
        zigzag |= u128::from(byte & 0x7F) << shift;
        if *byte < 0x80 {
            break;
        }
    }
    (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128)
}
