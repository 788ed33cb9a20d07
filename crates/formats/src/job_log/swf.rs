//! The Standard Workload Format: a header of `;` comments, and then 18 numbers for each job.

use super::{Handling, JobLog, LoggedJob, Record};

const FIELDS: std::ops::RangeInclusive<usize> = 12..=18;

pub fn read(text: &str, most_jobs: usize, log: &mut JobLog) {
    let mut nodes = None;
    for (line, text) in (1..).zip(text.lines()) {
        if log.jobs.len() == most_jobs {
            break;
        }
        let is_gap = |c: char| c.is_whitespace() || ",;|\"".contains(c);
        if let Some(comment) = text.trim_start().trim_start_matches('"').strip_prefix([';', '#']) {
            let mut words = comment.split(|c| is_gap(c) || c == ':').filter(|word| !word.is_empty());
            match (
                words.next().map(str::to_ascii_lowercase).as_deref(),
                words.next().and_then(|count| count.parse().ok()).filter(|&count| count > 0),
            ) {
                (Some("maxprocs"), Some(count)) => log.processors = Some(count),
                (Some("maxnodes"), Some(count)) => nodes = Some(count),
                _ => {}
            }
            continue;
        }
        let fields: Vec<_> = text.split(is_gap).filter(|field| !field.is_empty()).map(str::parse::<f64>).collect();
        match fields.iter().cloned().collect::<Result<Vec<_>, _>>() {
            Ok(numbers) if numbers.is_empty() => {}
            Ok(numbers) if FIELDS.contains(&numbers.len()) => {
                let slots = if numbers[7] > 0.0 { numbers[7] } else { numbers[4] };
                (numbers[7] <= 0.0 && slots > 0.0).then(|| {
                    log.remarks.add(Handling::Repaired, "no requested processors, so those allocated are taken", line)
                });
                let record = Record { submitted: numbers[1], seconds: numbers[3], limit: numbers[8], slots };
                log.add(
                    record,
                    LoggedJob { line, user: model::Text::from(numbers[11].to_string()), ..LoggedJob::default() },
                );
            }
            _ if fields[0].is_err() => log.remarks.add(Handling::Ignored, "not a job", line),
            Ok(_) => log.remarks.add(Handling::Skipped, "not 18 fields", line),
            Err(_) => log.remarks.add(Handling::Skipped, "a field is not a number", line),
        }
    }
    log.processors = log.processors.or(nodes);
}
