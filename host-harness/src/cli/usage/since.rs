//! The value of `--since`.

use bridge_wire::duration;
use host_harness::words;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// A span back from now, a date in UTC or a time with its zone, as milliseconds since 1970.
pub fn parse(text: &str) -> Result<u64, String> {
    parse_at(text, words::now_ms())
}

fn parse_at(text: &str, now: u64) -> Result<u64, String> {
    let text = text.trim();
    let date = || TimeZone::UTC.to_timestamp(text.parse::<Date>().ok()?.into()).ok();
    let time = text.parse::<Timestamp>().ok().or_else(date);
    let since = match time {
        Some(time) => time.as_millisecond().try_into().unwrap_or(0),
        None => now.saturating_sub(
            duration::parse_ms(text)
                .ok_or("give a span such as 7d, or a date such as 2026-12-01")?,
        ),
    };
    if since > now { Err("that is in the future, in UTC".into()) } else { Ok(since) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 86_400_000;

    #[test]
    fn spans_dates_and_times_are_read_and_a_date_in_doubt_is_refused() {
        for text in ["7d", " 7 days ", "1w", "1970-01-04", "1970-01-04T02:00:00+02:00"] {
            assert_eq!(parse_at(text, 10 * DAY), Ok(3 * DAY), "{text}");
        }
        assert_eq!(["99d", "1969-01-01"].map(|text| parse_at(text, DAY)), [Ok(0), Ok(0)]);
        for text in ["", "7", "-7d", "01/02/1970", "1970-02-30", "1970-01-12"] {
            assert!(parse_at(text, 10 * DAY).is_err(), "{text}");
        }
    }
}
