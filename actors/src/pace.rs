//! The token bucket that paces a scan or a source.

use std::time::Duration;

use tokio::time::Instant;

/// Chunks shrink until there are this many a second, so that a slow pace is a smooth one.
const CHUNKS_PER_SECOND: u64 = 20;

/// How much unused time may be made up for, in seconds.
const BURST: f64 = 0.9;

/// What the bucket allows now.
#[derive(Debug, PartialEq)]
pub(crate) enum Grant {
    /// A chunk of at most this many rows.
    Rows(usize),
    /// Nothing before then.
    At(Instant),
    /// Nothing until the rate changes.
    Paused,
}

#[derive(Debug)]
pub(crate) struct TokenBucket {
    /// Rows a second, or `None` for no limit.
    rate: Option<u64>,
    /// Below zero after a row that stood for many.
    tokens: f64,
    filled: Instant,
}

impl TokenBucket {
    /// It starts empty, so that restarting is no way to go faster.
    pub fn new(rate: Option<u64>, now: Instant) -> Self {
        Self { rate, tokens: 0.0, filled: now }
    }

    pub fn rate(&self) -> Option<u64> {
        self.rate
    }

    pub fn grant(&mut self, now: Instant) -> Grant {
        let rate = match self.rate {
            None => return Grant::Rows(usize::MAX),
            Some(0) => return Grant::Paused,
            Some(rate) => rate,
        };
        let (chunk, rate) = (rate.div_ceil(CHUNKS_PER_SECOND), rate as f64);
        let earned = now.saturating_duration_since(self.filled).as_secs_f64() * rate;
        self.tokens = (self.tokens + earned).min((rate * BURST).max(1.0));
        self.filled = now;
        let lacking = chunk as f64 - self.tokens;
        if lacking <= 0.0 {
            return Grant::Rows(usize::try_from(chunk).unwrap_or(usize::MAX));
        }
        // Rounded up, so that the tokens are there on waking. A long debt is looked at again each hour.
        Grant::At(now + Duration::from_secs_f64((lacking / rate).min(3600.0)) + Duration::from_micros(1))
    }

    pub fn spend(&mut self, rows: u64) {
        self.tokens -= rows as f64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows granted to a taker that never pauses, over `seconds` that follow `idle` ones.
    fn taken(rate: u64, idle: u64, seconds: u64) -> u64 {
        let mut now = Instant::now();
        let (mut bucket, mut rows) = (TokenBucket::new(Some(rate), now), 0);
        now += Duration::from_secs(idle);
        let end = now + Duration::from_millis(seconds * 1000 + 10);
        while now <= end {
            match bucket.grant(now) {
                Grant::Rows(granted) => {
                    let chunk = granted.min(8192) as u64;
                    bucket.spend(chunk);
                    rows += chunk;
                }
                Grant::At(then) => now = then,
                Grant::Paused => break,
            }
        }
        rows
    }

    #[test]
    fn it_keeps_to_the_rate() {
        for rate in [0, 1, 7, 100, 4000, 1_000_000] {
            let rows = taken(rate, 0, 100);
            assert!(rows.abs_diff(rate * 100) <= rate / 10, "{rows} rows in 100 s at {rate} a second");
        }
    }

    #[test]
    fn idle_time_buys_less_than_a_second() {
        assert_eq!(taken(1000, 60, 0), 900);
    }
}
