//! Real segments, damaged as an input says, and read as any command reads them.

use std::{fs::File, os::unix::fs::FileExt, sync::LazyLock};

use shm::Namespace;

use crate::HOSTS;

/// The file, and its sound contents.
type Segment = (File, Vec<u8>);

static TABLES: LazyLock<(Namespace, [Segment; 3])> = LazyLock::new(|| {
    let names = Namespace::new(&crate::setting("FUZZ_CLUSTER"), None).unwrap();
    table::import(&names, HOSTS.roster.schema.clone(), HOSTS.hosts().map(|host| HOSTS.host(host)).collect()).unwrap();
    let open = |role: &str| {
        let path = names.list().unwrap().into_iter().find(|entry| entry.role == role).unwrap().path;
        (File::options().write(true).open(&path).unwrap(), std::fs::read(path).unwrap())
    };
    let segments = ["info", "hosts", "load"].map(open);
    (names, segments)
});

/// Each six bytes are a segment, a place in it, and three bytes to write there.
pub fn damage_and_read(bytes: &[u8]) {
    let (names, segments) = &*TABLES;
    for [segment, low, high, damage @ ..] in bytes.as_chunks::<6>().0.iter().take(32) {
        let (file, sound) = &segments[usize::from(*segment) % segments.len()];
        let place = usize::from(u16::from_le_bytes([*low, *high])) % (sound.len() - damage.len());
        file.write_all_at(damage, place as u64).unwrap();
    }
    let read = table::Reader::open(names).and_then(|mut reader| {
        let snapshot = reader.refresh()?;
        formats::inventory::write_csv(snapshot, &mut Vec::new()).unwrap();
        let context = resreq::Context { schema: Some(snapshot.schema()), ..Default::default() };
        if let Ok(requirement) = resreq::read("select[rack > a || gpu || mem > 9] order[ut]", &context) {
            matcher::filter(snapshot, context.units, &requirement, &Default::default()).ok();
        }
        Ok(())
    });
    assert!(read.is_ok() || table::check(names).is_err(), "the check passed tables that cannot be read");
    table::survey(names).ok();
    segments.iter().for_each(|(file, sound)| file.write_all_at(sound, 0).unwrap());
}
