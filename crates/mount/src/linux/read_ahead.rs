//! Reads ahead of a program that goes through the files in the order of their listing.
//!
//! Samples are stored shuffled, so each such file lies somewhere else, and would cost a round trip
//! in turn. Asking for the next ones together hides that. With a cache, each also brings in the
//! chunk around it, so that the files of a walk are soon all near. A program that opens files at
//! random causes no read but its own.

use std::collections::VecDeque;

/// The most files ahead of one reader, and their bytes.
const MAX_FILES_AHEAD: usize = 64;
const MAX_BYTES_AHEAD: u64 = 32 << 20;
/// For all readers together. What a reader has left behind makes way, oldest first.
const MAX_HELD_FILES: usize = 8 * MAX_FILES_AHEAD;
const MAX_HELD_BYTES: u64 = 4 * MAX_BYTES_AHEAD;
/// A reader of images passes over the files that lie beside them.
const MAX_STRIDE: usize = 8;
const MAX_READERS: usize = 32;

/// The reads that nobody has asked for yet, as an `F` each. Files are known by their nodes.
pub(super) struct ReadAhead<F> {
    /// The latest is last.
    readers: VecDeque<Reader>,
    held: VecDeque<Held<F>>,
    held_bytes: u64,
}

struct Reader {
    last_node: usize,
    /// How many times in a row it has gone on from one file to a next.
    steps: usize,
    /// The first node that was not yet read ahead for it.
    frontier: usize,
}

struct Held<F> {
    node: usize,
    bytes: u64,
    fetch: F,
}

impl<F> ReadAhead<F> {
    pub(super) fn new() -> Self {
        Self {
            readers: VecDeque::new(),
            held: VecDeque::new(),
            held_bytes: 0,
        }
    }

    /// Hands over a file's read, if one was started.
    pub(super) fn take(&mut self, node: usize) -> Option<F> {
        let at = self.held.iter().rposition(|held| held.node == node)?;
        let held = self.held.remove(at)?;
        self.held_bytes -= held.bytes;
        Some(held.fetch)
    }

    /// Notes that a file is being read, and starts those that are likely to come next.
    /// `following` gives the node and the size of each file after it.
    pub(super) fn follow(
        &mut self,
        node: usize,
        following: impl Iterator<Item = (usize, u64)>,
        mut start: impl FnMut(usize) -> F,
    ) {
        let mut reader = self.take_reader(node);
        // One step may be chance, and each further one earns more trust.
        let files_ahead = (2 * reader.steps.saturating_sub(1)).min(MAX_FILES_AHEAD);
        let mut bytes_ahead = 0;
        for (next, bytes) in following.take(files_ahead) {
            bytes_ahead += bytes;
            if bytes_ahead > MAX_BYTES_AHEAD {
                break;
            }
            if next >= reader.frontier {
                reader.frontier = next + 1;
                self.hold(next, bytes, start(next));
            }
        }
        if self.readers.len() == MAX_READERS {
            self.readers.pop_front();
        }
        self.readers.push_back(reader);
    }

    /// The reader that has come to this node, or a new one.
    fn take_reader(&mut self, node: usize) -> Reader {
        let is_just_before = |reader: &Reader| {
            let reach = reader.last_node + 1..=reader.last_node + MAX_STRIDE;
            reach.contains(&node)
        };
        let found = self.readers.iter().rposition(is_just_before);
        let earlier = found.and_then(|at| self.readers.remove(at));
        Reader {
            last_node: node,
            steps: earlier.as_ref().map_or(0, |reader| reader.steps + 1),
            frontier: earlier.map_or(0, |reader| reader.frontier),
        }
    }

    fn hold(&mut self, node: usize, bytes: u64, fetch: F) {
        self.held.push_back(Held { node, bytes, fetch });
        self.held_bytes += bytes;
        while self.held.len() > MAX_HELD_FILES || self.held_bytes > MAX_HELD_BYTES {
            let oldest = self.held.pop_front();
            self.held_bytes -= oldest.map_or(0, |held| held.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: usize = 10_000;

    /// Reads files of one size. Gives how many were not read ahead, and how many were.
    fn misses_and_starts(nodes: impl Iterator<Item = usize>, bytes: u64) -> (usize, usize) {
        let mut ahead = ReadAhead::new();
        let mut misses = 0;
        let mut starts = 0;
        for node in nodes {
            match ahead.take(node) {
                Some(started) => assert_eq!(started, node),
                None => misses += 1,
            }
            let following = (node + 1..FILES).map(|next| (next, bytes));
            ahead.follow(node, following, |next| {
                starts += 1;
                next
            });
            assert!(ahead.held.len() <= MAX_HELD_FILES && ahead.held_bytes <= MAX_HELD_BYTES);
        }
        (misses, starts)
    }

    #[test]
    fn a_walk_waits_only_for_its_first_files_and_reads_each_once() {
        assert_eq!(misses_and_starts(0..FILES, 1000), (3, FILES - 3));
    }

    #[test]
    fn so_do_walks_that_take_turns_or_pass_over_files() {
        let in_turns = (0..1000).flat_map(|step| [step, 3000 + step, 6000 + step]);
        assert_eq!(misses_and_starts(in_turns, 1000).0, 9);
        assert_eq!(misses_and_starts((0..FILES).step_by(2), 1 << 20).0, 3);
    }

    #[test]
    fn nothing_is_read_ahead_of_jumps_or_of_large_files() {
        let jumps = (0..FILES).map(|step| step * 4999 % FILES);
        assert_eq!(misses_and_starts(jumps, 1000).1, 0);
        assert_eq!(misses_and_starts(0..100, MAX_BYTES_AHEAD + 1).1, 0);
    }
}
