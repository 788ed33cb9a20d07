//! lsb.acct: a `JOB_FINISH` record on each line, with blanks between its fields and quotes around its strings.

use csv::StringRecord;

use super::{Handling, JobLog, LoggedJob, Record};

const VERSION: usize = 1;
const ENDED: usize = 2;
const SLOTS: usize = 6;
const SUBMITTED: usize = 7;
const STARTED: usize = 10;
const USER: usize = 11;
const QUEUE: usize = 12;
const REQUIREMENT: usize = 13;
/// No field before this can be the effective requirement.
const LISTS: usize = 50;

pub fn read(text: &str, most_jobs: usize, log: &mut JobLog) {
    let (mut format, mut record) = (csv::ReaderBuilder::new(), StringRecord::new());
    let mut reader = format.delimiter(b' ').has_headers(false).flexible(true).from_reader(text.as_bytes());
    while log.jobs.len() < most_jobs && reader.read_record(&mut record).unwrap_or(false) {
        let line = record.position().map_or(0, |position| position.line() as usize);
        let number = |place: usize| record.get(place).and_then(|field| field.parse().ok()).unwrap_or(f64::NAN);
        match &record[0] {
            "JOB_FINISH" if record.len() <= REQUIREMENT => {
                log.remarks.add(Handling::Skipped, "the record is cut short", line)
            }
            "JOB_FINISH" if number(STARTED) == 0.0 => log.remarks.add(Handling::Skipped, "never started", line),
            "JOB_FINISH" => {
                // Lists of any length come between, so the limit is found from the effective requirement after it.
                let effective =
                    record.iter().skip(LISTS).position(|field| field.starts_with("select[")).map(|place| LISTS + place);
                let limit =
                    effective.map_or(f64::NAN, |place| number(place - if &record[VERSION] == "9.11" { 3 } else { 2 }));
                let numbers = Record {
                    submitted: number(SUBMITTED),
                    seconds: number(ENDED) - number(STARTED),
                    limit,
                    slots: number(SLOTS),
                };
                let [user, queue, requirement] = [USER, QUEUE, REQUIREMENT].map(|place| record[place].into());
                log.add(numbers, LoggedJob { line, user, queue, requirement, ..LoggedJob::default() });
            }
            _ if record.iter().all(|field| field.trim().is_empty()) => {}
            _ => log.remarks.add(Handling::Ignored, "not a JOB_FINISH record", line),
        }
    }
}
