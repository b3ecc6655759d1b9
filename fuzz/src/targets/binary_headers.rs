//! A binary header has one spelling, so what is read from it must give its bytes back.

use kerolox_wire::{Decoder, Encoding, MAX_FIELDS};

use crate::framing::{frame_with_header, sample_headers};

const LANGUAGE_AT: usize = 2;

pub fn check(header: &[u8]) {
    let (bytes, mut decoder) = (frame_with_header(Encoding::Binary, header), Decoder::default());
    let Ok(frame) = decoder.decode(&bytes) else { return };
    let frame = frame.expect("the frame is whole");
    assert!(frame.fields.iter().count() <= MAX_FIELDS);

    let short = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let long = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let fields: Vec<_> =
        frame.fields.iter().flat_map(|(key, value)| [short(key), long(value)]).collect();
    let rebuilt: [&[u8]; _] = [
        &i16::try_from(frame.head.code).unwrap().to_be_bytes(),
        &[header[LANGUAGE_AT]],
        &i16::try_from(frame.head.version).unwrap().to_be_bytes(),
        &frame.head.opaque.to_be_bytes(),
        &frame.head.flag.to_be_bytes(),
        &long(frame.remark),
        &long(&fields.concat()),
    ];
    assert_eq!(rebuilt.concat(), header);
}

pub fn seeds() -> Vec<Vec<u8>> {
    sample_headers(Encoding::Binary)
}
