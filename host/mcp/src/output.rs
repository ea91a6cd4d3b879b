//! A command's output, kept within bounds and shown in pieces that fit an agent's context.

use std::collections::VecDeque;

/// How much one result shows.
pub const SHOWN_BYTES: usize = 24_000;
/// How much is kept of the beginning of each command's output, and how much of its end.
const KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Output {
    beginning: Vec<u8>,
    end: VecDeque<u8>,
    total: usize,
}

impl Output {
    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.beginning.len()));
        self.beginning.extend(first);
        self.end.extend(rest);
        self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES));
        self.total += bytes.len();
    }

    pub fn total(&self) -> usize {
        self.total
    }

    fn byte(&self, offset: usize) -> Option<u8> {
        let in_end = || self.end.get(offset.checked_sub(self.total - self.end.len())?);
        self.beginning.get(offset).or_else(in_end).copied()
    }

    /// That offset, or the start of the character that it is in.
    fn boundary(&self, offset: usize) -> usize {
        let is_start = |at: &usize| self.byte(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        (offset.saturating_sub(3)..=offset).rev().find(is_start).unwrap_or(offset)
    }

    fn text(&self, from: usize, to: usize) -> String {
        String::from_utf8_lossy(&Vec::from_iter((from..to).map_while(|at| self.byte(at)))).into()
    }

    pub fn last_line(&self) -> String {
        let text = self.text(self.boundary(self.total.saturating_sub(200)), self.total);
        text.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default().into()
    }

    /// All from that offset on, or its beginning and its end and how to read the rest.
    pub fn summary(&self, from: usize, id: &str) -> String {
        if self.total - from <= SHOWN_BYTES {
            return self.text(from, self.total);
        }
        let cut = self.boundary(from + SHOWN_BYTES / 3);
        let resumed = self.boundary(self.total - SHOWN_BYTES * 2 / 3);
        format!(
            "{}\n[{} bytes are left out here; the tool `output` with id \"{id}\" and offset {cut} reads them]\n{}",
            self.text(from, cut),
            resumed - cut,
            self.text(resumed, self.total)
        )
    }

    /// One piece from that offset on, and where the next begins.
    pub fn page(&self, from: usize) -> String {
        let kept_until = self.beginning.len();
        let kept_from = self.total - self.end.len();
        if (kept_until..kept_from).contains(&from) {
            return format!(
                "[this part was not kept, so send so much output to a file; it goes on at offset {kept_from}]"
            );
        }
        let limit =
            if from < kept_until && kept_until < kept_from { kept_until } else { self.total };
        let to = self.boundary(limit.min(from.saturating_add(SHOWN_BYTES)));
        match to < self.total {
            true => {
                format!("{}\n[it goes on at offset {to}, of {}]", self.text(from, to), self.total)
            }
            false => self.text(from, to),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_that_a_summary_points_to_give_exactly_what_it_left_out() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let text: String = (0..rng.usize(20_000..60_000))
                .map(|_| ['a', 'é', '环', '🦀'][rng.usize(..4)])
                .collect();
            let mut output = Output::default();
            text.as_bytes().chunks(rng.usize(1..5000)).for_each(|chunk| output.push(chunk));
            let number =
                |text: &str| text.split("offset ").nth(1)?.split([' ', ',']).next()?.parse().ok();
            let summary = output.summary(0, "c1");
            assert!(text.ends_with(summary.rsplit('\n').next().unwrap()));
            let mut read = summary.lines().next().unwrap().to_owned();
            let mut next = number(&summary);
            while let Some(page) = next.map(|offset| output.page(offset)) {
                read += page.lines().next().unwrap();
                next = number(&page);
            }
            assert!(read == text);
        }
    }

    #[test]
    fn endless_output_keeps_its_two_ends_and_says_where_the_gap_stops() {
        let mut output = Output::default();
        (0..6u8).for_each(|n| output.push(&vec![b'0' + n; 1 << 20]));
        assert_eq!(output.beginning.len() + output.end.len(), 2 * KEPT_BYTES);
        assert!(output.page(3 << 20).contains(&format!("offset {}", 4 << 20)));
        assert!(
            output.page(4 << 20).starts_with("444") && output.summary(0, "c1").ends_with("555")
        );
    }
}
