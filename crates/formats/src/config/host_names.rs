//! Host names with ranges in them.

const MAX_NAMES: usize = 1_000_000;

/// The names that `node[01-10,15]` stands for; a name with no range stands for itself.
pub fn expand_ranges(pattern: &str) -> Result<Vec<String>, String> {
    let Some((prefix, rest)) = pattern.split_once('[') else { return Ok(vec![pattern.into()]) };
    let malformed = || format!("`{pattern}` is not a range of hosts such as node[01-10,15]");
    let (ranges, suffix) = rest.split_once(']').filter(|(_, suffix)| !suffix.contains('[')).ok_or_else(malformed)?;
    let mut names = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
        let numbers = first.parse::<u32>().ok().zip(last.parse::<u32>().ok()).filter(|(low, high)| low <= high);
        let (low, high) = numbers.ok_or_else(malformed)?;
        if names.len() + (high - low) as usize >= MAX_NAMES || pattern.len() - ranges.len() > 255 {
            return Err(format!(
                "`{pattern:.80}` stands for more than {MAX_NAMES} hosts, or for names that are too long"
            ));
        }
        names.extend(
            (low..=high).map(|number| format!("{prefix}{number:0width$}{suffix}", width = first.len().min(255))),
        );
    }
    Ok(names)
}
