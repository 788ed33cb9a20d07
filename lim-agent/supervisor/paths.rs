//! The patterns in a job's paths.

use std::path::{Path, PathBuf};

use jobs::protocol::Launch;
use model::JobId;

pub struct Paths<'a> {
    id: JobId,
    home: &'a Path,
    /// The job's working folder.
    pub folder: PathBuf,
}

impl<'a> Paths<'a> {
    pub fn new(id: JobId, launch: &Launch, home: &'a Path) -> Self {
        let job = &launch.submitted;
        let number = id.number().to_string();
        let index = id.index().to_string();
        // Each comes before any that it starts with. There are no job groups, so `%JG` stands for nothing.
        let patterns = [
            ("%JG", ""),
            ("%J", &number),
            ("%EJ", &number),
            ("%I", &index),
            ("%EI", &index),
            ("%P", job.project()),
            ("%U", job.user()),
            ("%G", job.spec.group.as_deref().unwrap_or_default()),
            ("%H", launch.allocation.first_host()),
        ];
        let asked = filled(job.spec.folder.as_deref().unwrap_or("."), &patterns, home);
        Paths { id, home, folder: Path::new(&job.folder).join(asked).components().collect() }
    }

    /// Where `-i`, `-o` or `-e` leads. As in LSF, these have fewer patterns than `-cwd`.
    pub fn of_file(&self, path: &str) -> PathBuf {
        let number = self.id.number().to_string();
        let index = self.id.index().to_string();
        self.folder.join(filled(path, &[("%J", &number), ("%I", &index)], self.home))
    }
}

/// It goes through the path once, so a `%` in a value stays text.
fn filled(path: &str, patterns: &[(&str, &str)], home: &Path) -> PathBuf {
    let mut done = String::new();
    let mut rest = path;
    while let Some(place) = rest.find('%') {
        let (before, from_pattern) = rest.split_at(place);
        let (pattern, value) =
            patterns.iter().find(|(pattern, _)| from_pattern.starts_with(pattern)).unwrap_or(&("%", "%"));
        done.extend([before, value]);
        rest = &from_pattern[pattern.len()..];
    }
    done += rest;
    // A pattern at the start that stands for nothing must not make the path absolute.
    let done = if path.starts_with('/') { &done } else { done.trim_start_matches('/') };
    match Path::new(done).strip_prefix("~") {
        Ok(below) if path.starts_with('~') => home.join(below),
        _ => done.into(),
    }
}
