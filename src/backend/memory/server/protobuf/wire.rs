//! Protobuf's wire format.

pub(super) struct Field<'a> {
    pub(super) number: u64,
    pub(super) payload: Payload<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// `None` if the message is cut short or malformed.
pub(super) fn fields(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let tag = varint(&mut rest)?;
        let payload = match tag & 7 {
            0 => Payload::Varint(varint(&mut rest)?),
            1 => Payload::Fixed(rest.split_off(..8)?),
            2 => {
                let length = usize::try_from(varint(&mut rest)?).ok()?;
                Payload::Bytes(rest.split_off(..length)?)
            }
            5 => Payload::Fixed(rest.split_off(..4)?),
            _ => return None,
        };
        fields.push(Field { number: tag >> 3, payload });
    }
    Some(fields)
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(rest.split_off(..=last)?.iter().rfold(0, |value, byte| (value << 7) | u64::from(byte & 0x7f)))
}
