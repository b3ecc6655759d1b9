//! The records inside a batch. Their numbers are zigzag varints.

type Nullable<'a> = Option<&'a [u8]>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record<'a> {
    pub delta_ms: i64,
    pub offset_delta: i64,
    pub key: Nullable<'a>,
    pub value: Nullable<'a>,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes the one that `input` starts with, or returns `None` if it is malformed.
    #[inline(always)]
    pub fn parse(input: &mut &'a [u8]) -> Option<Self> {
        let (_attributes, mut own) = bytes(input)??.split_first()?;
        let (delta_ms, offset_delta) = (number(&mut own)?, number(&mut own)?);
        let (key, value) = (bytes(&mut own)?, bytes(&mut own)?);
        let (count, headers) = (u32::try_from(number(&mut own)?).ok()?, own);
        for _ in 0..count {
            header(&mut own)?;
        }
        own.is_empty().then_some(Self { delta_ms, offset_delta, key, value, headers })
    }

    /// A name may come more than once.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Nullable<'a>)> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || header(&mut rest))
    }
}

fn header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Nullable<'a>)> {
    Some((bytes(input)??, bytes(input)?))
}

#[inline(always)]
fn bytes<'a>(input: &mut &'a [u8]) -> Option<Nullable<'a>> {
    match number(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
fn number(input: &mut &[u8]) -> Option<i64> {
    // Nearly all are this short.
    let (zigzag, rest) = match **input {
        [only @ ..0x80, ref rest @ ..] => (only.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7F) | u64::from(high) << 7, rest),
        _ => long_number(input)?,
    };
    *input = rest;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn long_number(mut input: &[u8]) -> Option<(u64, &[u8])> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        zigzag |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some((zigzag, input));
        }
    }
    None
}

pub fn write_record(
    (delta_ms, offset_delta): (i64, i64),
    (key, value): (Nullable, Nullable),
    headers: &[(&[u8], Nullable)],
    out: &mut Vec<u8>,
) {
    let texts = || headers.iter().flat_map(|&(name, value)| [Some(name), value]);
    let length_of = |text: Nullable| text.map_or(1, |it| width(it.len() as i64) + it.len());
    let numbers = [delta_ms, offset_delta, headers.len() as i64].map(width);
    let length =
        1 + numbers.into_iter().chain(texts().chain([key, value]).map(length_of)).sum::<usize>();
    put_number(length as i64, out);
    out.push(0);
    [delta_ms, offset_delta].into_iter().for_each(|number| put_number(number, out));
    [key, value].into_iter().for_each(|text| put_bytes(text, out));
    put_number(headers.len() as i64, out);
    texts().for_each(|text| put_bytes(text, out));
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

fn width(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

fn put_number(number: i64, out: &mut Vec<u8>) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn put_bytes(text: Nullable, out: &mut Vec<u8>) {
    put_number(text.map_or(-1, |it| it.len() as i64), out);
    out.extend_from_slice(text.unwrap_or_default());
}

#[test]
fn a_record_is_read_as_it_was_written_and_not_if_it_is_cut() {
    let headers: [(&[u8], Nullable); 3] = [(b"a", None), (b"a", Some(b"")), (b"", Some(&[7; 64]))];
    for delta_ms in [0, -1, 63, 64, -65, i64::MAX, i64::MIN] {
        let mut out = Vec::new();
        write_record((delta_ms, 8_192), (None, Some(&[1; 200])), &headers, &mut out);
        let record = Record::parse(&mut &out[..]).unwrap();
        assert_eq!((record.delta_ms, record.offset_delta), (delta_ms, 8_192));
        assert_eq!((record.key, record.value), (None, Some(&[1; 200][..])));
        assert!(record.headers().eq(headers));
        assert!((0..out.len()).all(|length| Record::parse(&mut &out[..length]).is_none()));
    }
}
