//! A compound's slots shared out over hosts that its parts compete for, as a maximum flow.

use ahash::AHashMap;
use model::HostIndex;

/// What one part asks for.
pub struct Demand {
    pub slots: u32,
    /// Its hosts, best first, and the most that each could take of this part alone.
    pub rooms: Vec<(HostIndex, u32)>,
}

struct Flow<'a> {
    demands: &'a [Demand],
    steps_left: &'a mut i64,
    free: AHashMap<HostIndex, u32>,
    given: Vec<AHashMap<HostIndex, u32>>,
}

/// Each part's slots by host, if there is any way to meet every demand and the steps last.
pub fn share_out(
    demands: &[Demand],
    steps_left: &mut i64,
    free: impl Fn(HostIndex) -> u32,
) -> Option<Vec<AHashMap<HostIndex, u32>>> {
    let free = demands.iter().flat_map(|demand| &demand.rooms).map(|&(host, _)| (host, free(host))).collect();
    let mut flow = Flow { demands, steps_left, free, given: vec![AHashMap::new(); demands.len()] };
    for (part, demand) in demands.iter().enumerate() {
        let mut left = demand.slots;
        while left > 0 {
            left -= Some(flow.find(part, left, &mut vec![false; demands.len()])).filter(|&found| found > 0)?;
        }
    }
    Some(flow.given)
}

impl Flow<'_> {
    /// Finds a part up to `wanted` more slots: free ones, or those that a part not yet `asked` can find elsewhere.
    fn find(&mut self, part: usize, wanted: u32, asked: &mut [bool]) -> u32 {
        let (rooms, mut left) = (&self.demands[part].rooms, wanted);
        asked[part] = true;
        for &(host, room) in rooms {
            if left == 0 {
                break;
            }
            *self.steps_left -= 1;
            let (free, given) = (self.free.entry(host).or_default(), self.given[part].entry(host).or_default());
            let taken = left.min(room - *given).min(*free);
            (*free, *given, left) = (*free - taken, *given + taken, left - taken);
        }
        for &(host, room) in rooms {
            if left == 0 || *self.steps_left < 0 {
                break;
            }
            *self.steps_left -= asked.len() as i64;
            for other in 0..asked.len() {
                let theirs = self.given[other].get(&host).copied().unwrap_or(0);
                let useful = left.min(room - self.given[part][&host]).min(theirs);
                if useful > 0 && !asked[other] {
                    let moved = self.find(other, useful, asked);
                    *self.given[other].entry(host).or_default() -= moved;
                    *self.given[part].entry(host).or_default() += moved;
                    left -= moved;
                }
            }
        }
        wanted - left
    }
}
