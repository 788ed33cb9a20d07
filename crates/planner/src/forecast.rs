//! How long a user's next job will take, by that user's last ones. Users overstate their limits many times over.

use ahash::AHashMap;
use model::Text;

/// The run times of each user's last two jobs.
#[derive(Default)]
pub struct Forecast(AHashMap<Text, [u32; 2]>);

impl Forecast {
    /// Notes that a job has run for so many seconds.
    pub fn learn(&mut self, user: &str, seconds: u32) {
        let last = self.0.get(user).map_or(seconds, |[_, last]| *last);
        self.0.insert(user.into(), [last, seconds]);
    }

    /// The seconds to expect of a job with this limit, in a few sizes so that like jobs still share a bucket. It only
    /// orders jobs: promises and kills go by the limit.
    pub fn estimate(&self, user: &str, limit: Option<u32>) -> Option<u32> {
        let [older, newer] = self.0.get(user)?.map(f64::from);
        let recent = ((older + newer) / 2.0).max(1.0);
        let blended = limit.map(f64::from).map_or(recent, |limit| (recent.min(limit) * limit).sqrt());
        Some(blended.log2().round().exp2() as u32)
    }
}
