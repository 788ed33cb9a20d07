//! `LSF_HOST_ADDR_RANGE`

use std::{net::IpAddr, ops::RangeInclusive};

/// Patterns such as `10.1.*.*`, `10.1.2-9` or `fd00:0:1-ff`, in which the parts left out match anything.
#[derive(Clone, Debug, PartialEq)]
pub struct AddressRange(Vec<Pattern>);

#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    /// Unset for a lone `*`, which admits both families.
    is_v6: Option<bool>,
    parts: Vec<RangeInclusive<u16>>,
}

impl AddressRange {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let pattern = |text: &str| {
            let (is_v6, mut parts) = (text.contains(':'), Vec::new());
            let (separator, radix, most, length) = if is_v6 { (':', 16, u16::MAX, 8) } else { ('.', 10, 255, 4) };
            let number = |digits| u16::from_str_radix(digits, radix).ok().filter(|&number| number <= most);
            let (head, tail) = text.split_once("::").map_or((text, None), |(head, tail)| (head, Some(tail)));
            let zeros = tail.map_or(0, |tail| {
                8usize.saturating_sub(head.split_terminator(':').chain(tail.split_terminator(':')).count())
            });
            let words = head.split_terminator(separator).chain(std::iter::repeat_n("0", zeros));
            for word in words.chain(tail.unwrap_or_default().split_terminator(':')) {
                let (low, high) = word.split_once('-').unwrap_or((word, word));
                let bound = |digits, open| if ["", "*"].contains(&digits) { Some(open) } else { number(digits) };
                parts.push(bound(low, 0)?..=bound(high, most)?);
            }
            (parts.len() <= length).then_some(Pattern { is_v6: (text != "*").then_some(is_v6), parts })
        };
        text.split_whitespace().map(pattern).collect::<Option<_>>().map(AddressRange)
    }

    /// Whether any pattern matches.
    pub fn contains(&self, address: IpAddr) -> bool {
        let (is_v6, parts) = match address.to_canonical() {
            IpAddr::V4(address) => (false, address.octets().map(u16::from).to_vec()),
            IpAddr::V6(address) => (true, address.segments().to_vec()),
        };
        let matches = |pattern: &Pattern| pattern.parts.iter().zip(&parts).all(|(range, part)| range.contains(part));
        self.0.iter().any(|pattern| pattern.is_v6.is_none_or(|wanted| wanted == is_v6) && matches(pattern))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_stars_and_short_patterns_match() {
        let range = AddressRange::parse("10.1.2-9 192.*.0.-20 fd00::1-f").unwrap();
        let contains = |address: &str| range.contains(address.parse().unwrap());
        assert!(["10.1.9.200", "::ffff:192.7.0.20", "fd00::a"].into_iter().all(contains));
        assert!(!["10.1.10.1", "192.7.0.21", "fd00::1:a", "a:1:2::"].into_iter().any(contains));
        assert!(["10.300", "1.2.3.4.5", "node*"].into_iter().all(|text| AddressRange::parse(text).is_none()));
    }
}
