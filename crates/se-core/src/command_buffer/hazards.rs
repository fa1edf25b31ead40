//! Dependencies between steps, from the memory that they touch.

use std::collections::BTreeMap;
use std::ops::Range;

/// Beyond this many readers of one range, or ranges under one read, edges are traded for time.
const CROWD: usize = 32;

/// An allocation's number, and an offset in it.
type Place = (usize, usize);

#[derive(Clone, Debug, Default)]
struct Segment {
    end: usize,
    writer: Option<usize>,
    /// Those since the write.
    readers: Vec<usize>,
}

/// Finds, for each step of a sequence, the earlier ones that it must follow: those that touch a
/// byte in common with it, where either writes.
///
/// The edges imply every such conflict. It takes near-linear time in all, for which it adds some
/// needless edges where dozens of steps meet on one range.
#[derive(Debug, Default)]
pub struct Hazards {
    /// Disjoint, by their start.
    segments: BTreeMap<Place, Segment>,
    steps: usize,
}

impl Hazards {
    /// For a sequence with no step yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The numbers of two extents that share a byte, where either is written, with the lesser first.
    /// An extent is an allocation's number, a start and a greater end in it, whether it is written,
    /// and its own number. It sorts them, and needs no heap memory.
    pub fn clash(extents: &mut [(usize, u64, u64, bool, usize)]) -> Option<[usize; 2]> {
        extents.sort_unstable();
        for group in extents.chunk_by(|a, b| a.0 == b.0) {
            // The furthest end so far, and whose it is: of any extent, and of a written one.
            let (mut any, mut written) = ((0, 0), (0, 0));
            for &(_, start, end, is_written, number) in group {
                let (reach, other) = if is_written { any } else { written };
                if start < reach {
                    return Some([other.min(number), other.max(number)]);
                }
                any = any.max((end, number));
                written = if is_written { written.max((end, number)) } else { written };
            }
        }
        None
    }

    /// Adds the next step, and returns the numbers of those that it must follow, in order. Each of
    /// `touches` is an allocation's number, a range of it, and whether the step writes that.
    pub fn add(
        &mut self,
        touches: impl IntoIterator<Item = (usize, Range<usize>, bool)>,
    ) -> Vec<usize> {
        let (step, mut after) = (self.steps, Vec::new());
        self.steps += 1;
        for (allocation, range, writes) in touches.into_iter().filter(|touch| !touch.1.is_empty()) {
            let start = self.cut(allocation, range.start).map_or(range.start, |whole| whole.start);
            let end = self.cut(allocation, range.end).map_or(range.end, |whole| whole.end);
            let within = (allocation, start)..(allocation, end);
            // A read of many ranges stands in for their writers from now on.
            if writes || self.segments.range(within.clone()).nth(CROWD).is_some() {
                while let Some((&place, _)) = self.segments.range(within.clone()).next() {
                    let old = self.segments.remove(&place).unwrap_or_default();
                    // The readers follow the writer already.
                    after.extend(old.writer.filter(|_| old.readers.is_empty()));
                    after.extend(old.readers);
                }
                let segment = Segment { end, writer: Some(step), readers: Vec::new() };
                self.segments.insert((allocation, start), segment);
            } else {
                self.read(allocation, start..end, step, &mut after);
            }
        }
        after.sort_unstable();
        after.dedup();
        after.pop_if(|last| *last == step);
        after
    }

    fn read(
        &mut self,
        allocation: usize,
        range: Range<usize>,
        step: usize,
        after: &mut Vec<usize>,
    ) {
        let mut at = range.start;
        while at < range.end {
            let rest = (allocation, at)..(allocation, range.end);
            let end = self.segments.range(rest).next().map_or(range.end, |(place, _)| place.1);
            let unused = Segment { end, ..Segment::default() };
            let segment = self.segments.entry((allocation, at)).or_insert(unused);
            after.extend(segment.writer);
            if segment.readers.last() != Some(&step) {
                segment.readers.push(step);
            }
            at = segment.end;
        }
    }

    /// Makes `at` a border of segments. One with too many readers to copy is returned instead.
    fn cut(&mut self, allocation: usize, at: usize) -> Option<Range<usize>> {
        let (place, before) =
            self.segments.range_mut((allocation, 0)..(allocation, at)).next_back()?;
        if before.end > at {
            if before.readers.len() > CROWD {
                return Some(place.1..before.end);
            }
            let rest = before.clone();
            before.end = at;
            self.segments.insert((allocation, at), rest);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Touch = (usize, Range<usize>, bool);

    fn conflict(a: &[Touch], b: &[Touch]) -> bool {
        let clash = |a: &Touch, b: &Touch| {
            a.0 == b.0 && (a.2 || b.2) && a.1.start.max(b.1.start) < a.1.end.min(b.1.end)
        };
        a.iter().any(|a| b.iter().any(|b| clash(a, b)))
    }

    #[test]
    fn the_edges_imply_every_conflict_and_in_small_sequences_are_all_conflicts() {
        let mut rng = fastrand::Rng::with_seed(3);
        for round in 0..300 {
            let (steps, writes_in) = if round % 3 == 0 { (128, rng.u8(2..60)) } else { (8, 2) };
            let (mut hazards, mut seen) = (Hazards::new(), Vec::<(Vec<Touch>, u128)>::new());
            for _ in 0..steps {
                let touch = |_| {
                    let (start, most) = (rng.usize(..200), [3, 40, 200][rng.usize(..3)]);
                    (rng.usize(..2), start..start + rng.usize(..most), rng.u8(..writes_in) == 0)
                };
                let touches: Vec<_> = (0..2).map(touch).collect();
                let after = hazards.add(touches.clone());
                let reached = after.iter().fold(0, |all, &i| all | 1 << i | seen[i].1);
                for (index, (earlier, _)) in seen.iter().enumerate() {
                    let conflicts = conflict(earlier, &touches);
                    assert!(!conflicts || reached >> index & 1 == 1, "round {round}");
                    assert!(conflicts || steps > 8 || !after.contains(&index), "round {round}");
                }
                seen.push((touches, reached));
            }
        }
    }

    #[test]
    fn crowds_of_reads_and_writes_give_a_linear_number_of_edges() {
        const N: usize = 2000;
        let (mut hazards, mut edges) = (Hazards::new(), 0);
        for (is_whole, writes) in [(false, true), (true, false), (false, false), (false, true)] {
            for i in 0..N {
                edges += hazards.add([(0, if is_whole { 0..N } else { i..i + 1 }, writes)]).len();
            }
        }
        assert!(edges <= 8 * N, "{edges}");
    }
}
