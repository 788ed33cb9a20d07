use std::str::FromStr;

use serde::{Deserialize, Serialize};

const DAY: u32 = 24 * 60;
const WEEK: u32 = 7 * DAY;

/// LSF's time windows: `20:00-8:30 5:18:00-1:8:00`, where a time is `hour`, `hour:minute` or `day:hour:minute`, and
/// day 0 is Sunday.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeWindows(Vec<Window>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Window {
    opens: u32,
    closes: u32,
    period: u32,
}

impl TimeWindows {
    /// Whether any is open so many minutes after the start of Sunday.
    pub fn are_open(&self, minute_of_week: u32) -> bool {
        self.0.iter().any(|&Window { opens, closes, period }| {
            let since_opening = |minute: u32| (minute + period - opens) % period;
            opens == closes || since_opening(minute_of_week % period) < since_opening(closes)
        })
    }
}

impl FromStr for TimeWindows {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let time = |text: &str| {
            let (day, hour, minute, period) =
                match text.split(':').map(str::parse).collect::<Result<Vec<u32>, _>>().ok()?[..] {
                    [hour] => (0, hour, 0, DAY),
                    [hour, minute] => (0, hour, minute, DAY),
                    [day, hour, minute] => (day, hour, minute, WEEK),
                    _ => return None,
                };
            (day < 7 && hour <= 24 && minute < 60).then(|| ((day * DAY + hour * 60 + minute) % period, period))
        };
        let window = |text: &str| {
            let (opens, closes) = text.split_once('-')?;
            let ((opens, period), (closes, other)) = (time(opens)?, time(closes)?);
            (period == other).then_some(Window { opens, closes, period })
        };
        text.split_whitespace().map(window).collect::<Option<_>>().map(TimeWindows).ok_or(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_wrap_around_midnight_and_the_weekend() {
        let windows: TimeWindows = "20-8:30 5:18:00-1:8:00".parse().unwrap();
        let at = |day: u32, hour: u32, minute: u32| windows.are_open(day * DAY + hour * 60 + minute);
        assert_eq!(
            [at(2, 8, 29), at(2, 8, 30), at(2, 20, 0), at(0, 12, 0), at(5, 17, 59)],
            [true, false, true, true, false]
        );
        assert!(["8", "8-1:8:00", "25-3", "a-b"].iter().all(|text| text.parse::<TimeWindows>().is_err()));
    }
}
