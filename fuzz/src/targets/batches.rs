//! A batch's members account for its bytes, and an error is its last item.

use kerolox_wire::batch::{self, Member};

/// A member's size, magic number and checksum, which clients fill in differently and nobody reads.
const IGNORED_BYTES: usize = 12;

pub fn check(body: &[u8]) {
    let (mut members, mut rest) = (batch::iter(body), body);
    while !rest.is_empty() {
        let Some(member) = members.next().expect("bytes were passed over") else { break };
        let mut written = Vec::new();
        member.write(&mut written);
        let read = rest.split_off(..written.len()).expect("a member is longer than its batch");
        assert_eq!(written[IGNORED_BYTES..], read[IGNORED_BYTES..]);
        assert!(batch::iter(&written).eq([Some(member)]));
        assert!(batch::iter(&written[..written.len() - 1]).eq([None]));
    }
    assert_eq!(members.next(), None);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut body = Vec::new();
    Member { flag: -1, body: b"body", properties: b"TAGS\x01paid\x02" }.write(&mut body);
    Member { flag: 0, body: b"", properties: b"" }.write(&mut body);
    vec![body]
}
