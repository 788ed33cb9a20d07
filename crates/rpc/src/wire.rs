//! The generated types, and the way between them and ours.

use std::{
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use model::{ElimSettings, Text, bookkeeping::MAX_ELIMS};
use tonic::{Status, codec::BufferSettings};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::{Report, report};

include!(concat!(env!("OUT_DIR"), "/loadstone.rs"));

/// The largest message that an agent may send.
pub const MAX_REPORT_BYTES: usize = 1 << 20;

pub type Replies<T> = Pin<Box<dyn tokio_stream::Stream<Item = Result<T, Status>> + Send>>;

/// prost, without the 16 KB of buffers that each stream would get by default: a report is a hundred bytes.
#[derive(Default)]
pub struct SmallBuffers<T, U>(PhantomData<(T, U)>);

impl<T: prost::Message + Send + 'static, U: prost::Message + Default + Send + 'static> tonic::codec::Codec
    for SmallBuffers<T, U>
{
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = ProstDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstCodec::<T, U>::raw_encoder(BufferSettings::new(256, 32 << 10))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<T, U>::raw_decoder(BufferSettings::new(256, 32 << 10))
    }
}

fn to_pairs(values: &[(Text, Text)]) -> Vec<Pair> {
    values.iter().map(|(name, value)| Pair { name: name.to_string(), value: value.to_string() }).collect()
}

fn from_pairs(pairs: Vec<Pair>) -> Vec<(Text, Text)> {
    pairs.into_iter().map(|pair| (pair.name.into(), pair.value.into())).collect()
}

/// Turns one stream's reports into messages, leaving out what the last one has said.
pub struct ReportWriter {
    /// The time of the Hello.
    pub epoch: Instant,
    pub last: Option<(Arc<report::Description>, Arc<report::Externals>)>,
}

impl ReportWriter {
    pub fn write(&mut self, report: Report) -> FromAgent {
        let Report { sampled, description, externals, load, elim_ages } = report;
        let last = self.last.replace((description.clone(), externals.clone()));
        let is_new =
            last.map_or((true, true), |last| (!Arc::ptr_eq(&last.0, &description), !Arc::ptr_eq(&last.1, &externals)));
        FromAgent {
            clock: (sampled - self.epoch).as_nanos() as i64 - (self.epoch - sampled).as_nanos() as i64,
            host: String::new(),
            version: 0,
            instance: 0,
            description: is_new.0.then(|| Description {
                interval_nanoseconds: description.interval.as_nanos() as u64,
                values: to_pairs(&description.values),
            }),
            externals: is_new.1.then(|| Externals {
                elims: externals.elims.iter().map(Text::to_string).collect(),
                values: to_pairs(&externals.values),
                restarts: externals.restarts,
            }),
            load: load.into(),
            elim_ages,
        }
    }
}

/// Brings `report` up to date with the next message of its stream.
pub fn update(report: &mut Report, message: FromAgent) -> Result<(), Status> {
    const MAX_VALUES: usize = 20_000;
    let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(Status::invalid_argument(fault)) };
    if let Some(Description { interval_nanoseconds, values }) = message.description {
        require(values.len() <= MAX_VALUES, "it has too many static values")?;
        let interval = Duration::from_nanos(interval_nanoseconds);
        report.description = Arc::new(report::Description { interval, values: from_pairs(values) });
    }
    if let Some(Externals { elims, values, restarts }) = message.externals {
        require(values.len() <= MAX_VALUES && elims.len() <= MAX_ELIMS, "it has too many ELIMs or values")?;
        let elims = elims.into_iter().map(Text::from).collect();
        report.externals = Arc::new(report::Externals { elims, values: from_pairs(values), restarts });
    }
    require(report::INTERVALS.contains(&report.description.interval), "its interval is not between 1 ms and a day")?;
    require(
        message.load.len() == report.load.len() && message.elim_ages.len() <= MAX_ELIMS,
        "its report is malformed",
    )?;
    report.load.copy_from_slice(&message.load);
    report.elim_ages = message.elim_ages;
    Ok(())
}

impl From<report::Assignment> for Assignment {
    fn from(report::Assignment { resources, settings }: report::Assignment) -> Self {
        Assignment {
            resources: resources.into_iter().map(String::from).collect(),
            block_nanoseconds: settings.block_time.as_nanos() as u64,
            most_restarts: settings.most_restarts,
            max_age_nanoseconds: settings.max_age.map(|age| age.as_nanos() as u64),
            refused_rival: String::new(),
        }
    }
}

impl From<Assignment> for report::Assignment {
    fn from(wire: Assignment) -> Self {
        let (block_time, max_age) =
            (Duration::from_nanos(wire.block_nanoseconds), wire.max_age_nanoseconds.map(Duration::from_nanos));
        let settings = ElimSettings { block_time, most_restarts: wire.most_restarts, max_age };
        report::Assignment { resources: wire.resources.into_iter().map(Text::from).collect(), settings }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn assert_pinned<T: Message + Default + PartialEq + std::fmt::Debug>(message: T, bytes: &[u8]) {
        assert_eq!(message.encode_to_vec().escape_ascii().to_string(), bytes.escape_ascii().to_string());
        let with_unknown_field = [bytes, b"\xf8\x07\x01"].concat();
        assert_eq!(T::decode(&*with_unknown_field).unwrap(), message);
    }

    #[test]
    fn the_messages_of_version_2_keep_their_bytes() {
        let hello = FromAgent { host: "h".into(), version: 2, instance: 1, ..FromAgent::default() };
        assert_pinned(hello, b"\x12\x01h\x38\x02\x41\x01\0\0\0\0\0\0\0");

        let values = vec![Pair { name: "a".into(), value: "b".into() }];
        let report = FromAgent {
            clock: 1,
            description: Some(Description { interval_nanoseconds: 5, values: values.clone() }),
            externals: Some(Externals { elims: vec!["e".into()], values, restarts: 3 }),
            load: vec![0.0],
            elim_ages: vec![0.0],
            ..FromAgent::default()
        };
        assert_pinned(
            report,
            b"\x09\x01\0\0\0\0\0\0\0\x1a\x0a\x08\x05\x12\x06\x0a\x01a\x12\x01b\
              \x22\x0d\x0a\x01e\x12\x06\x0a\x01a\x12\x01b\x18\x03\
              \x2a\x08\0\0\0\0\0\0\0\0\x32\x08\0\0\0\0\0\0\0\0",
        );

        let assignment = Assignment {
            resources: vec!["r".into()],
            block_nanoseconds: 1,
            most_restarts: Some(2),
            max_age_nanoseconds: Some(3),
            refused_rival: "x".into(),
        };
        assert_pinned(assignment, b"\x0a\x01r\x10\x01\x18\x02\x20\x03\x2a\x01x");
        assert_pinned(Chunk { data: vec![7].into() }, b"\x0a\x01\x07");
        assert_pinned(Reconfiguration { is_only_slots: true }, b"\x08\x01");

        let snapshot = Snapshot {
            schema_json: "{}".into(),
            hosts: vec!["h".into()],
            strings: vec!["s".into()],
            ages: vec![0.0],
            columns: vec![Column { cells: vec![0.0], having: vec![1], exclusive: vec![2] }],
        };
        assert_pinned(
            snapshot,
            b"\x0a\x02{}\x12\x01h\x1a\x01s\x22\x08\0\0\0\0\0\0\0\0\x2a\x1e\x0a\x08\0\0\0\0\0\0\0\0\
              \x12\x08\x01\0\0\0\0\0\0\0\x1a\x08\x02\0\0\0\0\0\0\0",
        );
    }
}
