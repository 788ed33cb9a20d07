//! Sharing a number of slots out over hosts or compute units.

use std::cmp::Reverse;

use itertools::Itertools;

/// Up to `total` shared out as evenly as the `rooms` allow, with what is odd going to the first.
pub fn even_shares(rooms: &[u32], total: u32) -> Vec<u32> {
    let filled = |level: u32| rooms.iter().map(|&room| u64::from(room.min(level))).sum::<u64>();
    let level = (0..u32::BITS)
        .rev()
        .fold(0, |level, bit| if filled(level | 1 << bit) <= total.into() { level | 1 << bit } else { level });
    let mut odd = total - filled(level) as u32;
    let share = |&room: &u32| {
        let extra = u32::from(room > level && odd > 0);
        odd -= extra;
        room.min(level) + extra
    };
    rooms.iter().map(share).collect()
}

/// `slots` over exactly `count` units, differing by at most one.
pub fn balanced_quotas(rooms: &[u32], slots: u32, count: usize) -> Option<Vec<(usize, u32)>> {
    let (each, odd) = (slots / count as u32, slots as usize % count);
    let larger = rooms.iter().positions(|&room| room > each).take(odd).collect_vec();
    let others = rooms
        .iter()
        .positions(|&room| room >= each)
        .filter(|place| larger.binary_search(place).is_err())
        .take(count - odd);
    let quotas = larger.iter().map(|&place| (place, each + 1)).chain(others.map(|place| (place, each))).collect_vec();
    (larger.len() == odd && quotas.len() == count).then_some(quotas)
}

/// `slots` over at most `count` units, at least `least` in each. A unit is taken, in order, if those after it can still
/// make up the rest.
pub fn greedy_quotas(rooms: &[u32], slots: u32, count: usize, least: u32) -> Option<Vec<(usize, u32)>> {
    let (count, mut chosen, mut held) = (count.min((slots / least) as usize), Vec::new(), 0u64);
    let largest_first = (0..rooms.len()).sorted_by_key(|&place| Reverse(rooms[place])).collect_vec();
    for (place, &room) in rooms.iter().enumerate() {
        let Some(more) = count.checked_sub(chosen.len() + 1).filter(|_| held < slots.into()) else { break };
        let later =
            largest_first.iter().filter(|&&other| other > place).take(more).map(|&other| u64::from(rooms[other]));
        if later
            .scan(held + u64::from(room), |sum, room| Some(std::mem::replace(sum, *sum + room) + room))
            .chain([held + u64::from(room)])
            .any(|sum| sum >= slots.into())
        {
            chosen.push(place);
            held += u64::from(room);
        }
    }
    let mut left = slots.checked_sub(least * chosen.len() as u32).filter(|_| held >= slots.into())?;
    let quota = |place: usize| {
        let extra = left.min(rooms[place] - least);
        left -= extra;
        (place, least + extra)
    };
    Some(chosen.into_iter().map(quota).collect())
}
