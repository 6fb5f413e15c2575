//! Protobuf's wire format, read in place.
//!
//! The protobuf crates decode a whole message into owned values, and either drop unknown fields or
//! take many times the message's size. Here a field that is not edited stays the bytes that it is.

/// A tag and a varint, each of at most ten bytes.
pub const MAX_HEAD_BYTES: usize = 20;
/// The room that [`Writer::open`] leaves for a length.
const LENGTH_BYTES: usize = 5;
/// A longer message keeps its padded length, so that closing it moves nothing.
const MAX_MOVED_BYTES: usize = 1 << 14;

/// Takes a varint off the front of `bytes`.
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

/// What precedes a field's contents.
pub struct Head {
    pub number: u32,
    pub varint: Option<u64>,
    pub has_length: bool,
    pub head_bytes: usize,
    pub content_bytes: u64,
}

pub fn head(bytes: &[u8]) -> Option<Head> {
    let mut rest = bytes;
    let tag = u32::try_from(varint(&mut rest)?).ok()?;
    let (value, content_bytes) = match tag & 7 {
        0 => (Some(varint(&mut rest)?), 0),
        1 => (None, 8),
        2 => (None, varint(&mut rest)?),
        5 => (None, 4),
        _ => return None,
    };
    (tag >> 3 != 0).then_some(Head {
        number: tag >> 3,
        varint: value,
        has_length: tag & 7 == 2,
        head_bytes: bytes.len() - rest.len(),
        content_bytes,
    })
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub number: u32,
    pub varint: Option<u64>,
    /// The contents, if the field has a length.
    pub bytes: Option<&'a [u8]>,
    /// All of the field.
    pub stored: &'a [u8],
}

/// The fields of a message, up to the first that is damaged.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let head = head(message)?;
        let content_bytes = usize::try_from(head.content_bytes).ok()?;
        let (stored, rest) =
            message.split_at_checked(head.head_bytes.checked_add(content_bytes)?)?;
        message = rest;
        Some(Field {
            number: head.number,
            varint: head.varint,
            bytes: head.has_length.then(|| &stored[head.head_bytes..]),
            stored,
        })
    })
}

pub fn all_bytes(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| field.bytes.filter(|_| field.number == number))
}

/// Of a field that is given twice, the last one counts.
pub fn last_bytes(message: &[u8], number: u32) -> &[u8] {
    all_bytes(message, number).last().unwrap_or_default()
}

pub fn last_varint(message: &[u8], number: u32) -> Option<u64> {
    let values =
        fields(message).filter_map(|field| field.varint.filter(|_| field.number == number));
    values.last()
}

/// A repeated integer field, packed or not.
pub fn integers(message: &[u8], number: u32) -> impl Iterator<Item = i64> {
    let wanted = fields(message).filter(move |field| field.number == number);
    wanted.flat_map(|field| {
        let mut packed = field.bytes.unwrap_or_default();
        let values = field
            .varint
            .into_iter()
            .chain(std::iter::from_fn(move || varint(&mut packed)));
        values.map(|value| value as i64)
    })
}

#[derive(Default)]
pub struct Writer {
    pub bytes: Vec<u8>,
}

impl Writer {
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn number(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    pub fn varint(&mut self, number: u32, value: u64) -> &mut Self {
        self.number(u64::from(number) << 3).number(value)
    }

    pub fn float(&mut self, number: u32, value: f32) -> &mut Self {
        self.number(u64::from(number) << 3 | 5)
            .raw(&value.to_le_bytes())
    }

    /// The head of a field whose contents follow.
    pub fn length(&mut self, number: u32, length_bytes: u64) -> &mut Self {
        self.number(u64::from(number) << 3 | 2).number(length_bytes)
    }

    pub fn field(&mut self, number: u32, contents: impl AsRef<[u8]>) -> &mut Self {
        let contents = contents.as_ref();
        self.length(number, contents.len() as u64).raw(contents)
    }

    /// Copies the fields of `message` that have none of the `numbers`.
    pub fn except(&mut self, message: &[u8], numbers: &[u32]) -> &mut Self {
        for field in fields(message).filter(|field| !numbers.contains(&field.number)) {
            self.raw(field.stored);
        }
        self
    }

    /// Starts a message of unknown length, and returns where its contents begin.
    pub fn open(&mut self, number: u32) -> usize {
        self.number(u64::from(number) << 3 | 2)
            .raw(&[0; LENGTH_BYTES]);
        self.bytes.len()
    }

    /// Ends a message without moving its contents.
    pub fn close_in_place(&mut self, start: usize) {
        let length = (self.bytes.len() - start) as u64;
        for (index, byte) in self.bytes[start - LENGTH_BYTES..start]
            .iter_mut()
            .enumerate()
        {
            let more = if index + 1 < LENGTH_BYTES { 0x80 } else { 0 };
            *byte = (length >> (7 * index)) as u8 & 0x7f | more;
        }
    }

    pub fn close(&mut self, start: usize) {
        let length = self.bytes.len() - start;
        self.close_in_place(start);
        if length < MAX_MOVED_BYTES {
            let end = start - LENGTH_BYTES + if length < 0x80 { 1 } else { 2 };
            self.bytes[end - 1] &= 0x7f;
            self.bytes.drain(end..start);
        }
    }

    pub fn message(&mut self, number: u32, write: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.open(number);
        write(self);
        self.close(start);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_length_is_read_back() {
        for length in [0, 1, 127, 128, 16_383, 16_384, 3 << 20] {
            let mut out = Writer::default();
            out.message(300, |out| out.bytes.resize(out.bytes.len() + length, 7));
            out.varint(1, u64::MAX);
            assert_eq!(last_bytes(&out.bytes, 300), vec![7; length]);
            assert_eq!(integers(&out.bytes, 1).collect::<Vec<_>>(), [-1]);
        }
    }

    #[test]
    fn reading_stops_at_a_field_that_overruns() {
        assert_eq!(
            fields(&[8, 1, 18, 0xff, 0xff, 0xff, 0xff, 0x0f, 0]).count(),
            1
        );
    }
}
