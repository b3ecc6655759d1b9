//! Whatever one of a log's files holds, nothing false is served, a log that passes its check opens,
//! and so does one that has been repaired. The input is a byte that picks the file, and its contents.

use std::path::PathBuf;
use std::sync::LazyLock;

use kerolox_store::OpenError;

use crate::store::{self, Sample};

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::write(false));

fn files() -> Vec<&'static PathBuf> {
    ["segment", "cleaned", "checkpoint"].into_iter().flat_map(|kind| SAMPLE.paths(kind)).collect()
}

pub fn check(input: &[u8]) {
    let Some((&choice, contents)) = input.split_first() else { return };
    let files = files();
    let tampered = || {
        let machine = SAMPLE.machine();
        let path = files[usize::from(choice) % files.len()];
        machine.disk.tamper(path, |file| *file = contents.to_vec());
        machine
    };
    let mut machine = tampered();
    let is_sound = store::check(&machine);
    let opened = store::open_and_read(&SAMPLE, &mut machine);
    if is_sound {
        return opened.expect("a log that passes its check opens");
    }
    let mut machine = tampered();
    match store::repair(&machine) {
        // What may be another release's file is left alone.
        Err(OpenError::Version { .. }) => return,
        repaired => repaired.expect("damage can be repaired"),
    }
    assert!(store::check(&machine), "a repair leaves damage");
    store::open_and_read(&SAMPLE, &mut machine).expect("a repaired log opens");
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(files()).map(|(choice, path)| [&[choice], &SAMPLE.files[path][..]].concat()).collect()
}
