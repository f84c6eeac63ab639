//! Flag values. They often come from files and templates, so stray whitespace and letter case do not matter.

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf, time::Duration};

use clap::ValueEnum;
use hawser_provider::Size;

const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// From `LEAST_MS` milliseconds to a day.
pub(crate) fn duration<const LEAST_MS: u64>(text: &str) -> Result<Duration, String> {
    let least = Duration::from_millis(LEAST_MS);
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if (least..=LONGEST).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!("it must be from {least:?} to 24h")),
        Err(_) => Err("expected a duration with its unit, such as 30s or 5m".into()),
    }
}

pub(crate) fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        format!(
            "expected one of: {}",
            values.map(|value| value.get_name().to_owned()).collect::<Vec<_>>().join(", ")
        )
    })
}

/// `:8080` means every IPv4 address, and `[::]:8080` every address.
pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let whole = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.into(),
    };
    whole.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8080 or :8080".into())
}

pub(crate) fn namespace(text: &str) -> Result<String, String> {
    name(text, 63, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        .ok_or_else(|| "expected up to 63 lower-case letters, digits and dashes".into())
}

pub(crate) fn object_name(text: &str) -> Result<String, String> {
    name(&text.to_lowercase(), 253, |c| c.is_ascii_alphanumeric() || "-.".contains(c))
        .filter(|name| name.trim_matches(['-', '.']) == name)
        .ok_or_else(|| "expected up to 253 letters and digits, with dashes and dots between them".into())
}

pub(crate) fn label_key(text: &str) -> Result<String, String> {
    let (prefix, last) =
        text.trim().rsplit_once('/').map_or((None, text.trim()), |(prefix, last)| (Some(prefix), last));
    let last = name(last, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_valid = last.is_some_and(|last| last.trim_matches(['-', '_', '.']) == last)
        && prefix.is_none_or(|prefix| object_name(prefix).as_deref() == Ok(prefix));
    is_valid
        .then(|| text.trim().into())
        .ok_or_else(|| "expected a label's key, such as team or example.com/team".into())
}

pub(crate) fn count(text: &str) -> Result<NonZeroU16, String> {
    text.trim().parse().map_err(|_| format!("expected a whole number from 1 to {}", u16::MAX))
}

pub(crate) fn percent(text: &str) -> Result<u32, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|percent| (1..=100_000).contains(percent))
        .ok_or_else(|| "expected a whole percentage from 1 to 100000".into())
}

pub(crate) fn gib(text: &str) -> Result<Size, String> {
    let number = text
        .trim()
        .to_lowercase()
        .strip_suffix("gi")
        .and_then(|number| number.trim_end().parse::<NonZeroU16>().ok());
    number
        .map(|gib| Size::from_gib(gib.get().into()))
        .ok_or_else(|| "expected a size from 1Gi to 65535Gi".into())
}

pub(crate) fn absolute_path(text: &str) -> Result<PathBuf, String> {
    Some(PathBuf::from(text.trim()))
        .filter(|path| path.is_absolute())
        .ok_or_else(|| "expected an absolute path".into())
}

/// Narrow enough for every cloud's tags.
pub(crate) fn cluster_id(text: &str) -> Result<String, String> {
    name(text, 100, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        .ok_or_else(|| "expected up to 100 letters, digits, dashes, underscores and dots".into())
}

fn name(text: &str, longest: usize, allowed: fn(char) -> bool) -> Option<String> {
    let text = text.trim();
    ((1..=longest).contains(&text.len()) && text.chars().all(allowed)).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_the_same_with_stray_whitespace() {
        assert_eq!(duration::<0>(" 1m30s\r\n"), Ok(Duration::from_secs(90)));
        assert_eq!(address(":8080\n"), Ok(SocketAddr::from(([0, 0, 0, 0], 8080))));
        assert_eq!(address("[::1]:1").unwrap().port(), 1);
        assert_eq!(namespace("storage\r").as_deref(), Ok("storage"));
        assert_eq!(object_name(" Worker-1.internal\n").as_deref(), Ok("worker-1.internal"));
        assert_eq!(count("25\r").map(NonZeroU16::get), Ok(25));
        assert_eq!(gib(" 10GI\r"), Ok(Size::from_gib(10)));
        assert_eq!([percent(" 50%\r"), percent("250")], [Ok(50), Ok(250)]);
    }

    #[test]
    fn bounds_are_stated() {
        assert_eq!(duration::<3000>("2s").unwrap_err(), "it must be from 3s to 24h");
        assert!(duration::<0>("25h").is_err());
        assert!(["0", "0.5", "100001", "%"].iter().all(|text| percent(text).is_err()));
        assert!(duration::<0>("60").unwrap_err().contains("unit"));
        assert!(
            label_key(" a.b/Team\r").is_ok()
                && ["", "a/", "a/b/c", "team*", "A/b"].iter().all(|text| label_key(text).is_err())
        );
        assert!(namespace("a/b").is_err() && cluster_id(" ").is_err());
        assert!(object_name("a/b").is_err() && count("0").is_err() && absolute_path("kubelet").is_err());
    }

    #[test]
    fn a_value_in_range_reads_back_and_any_other_is_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let pad = rng.choice(["", " ", "\t", "\r\n"]).unwrap();
            let time = Duration::from_millis(rng.u64(..) >> rng.u32(30..64));
            let fits = (Duration::from_secs(3)..=LONGEST).contains(&time);
            let text = format!("{pad}{}{pad}", humantime::format_duration(time));
            assert_eq!(duration::<3000>(&text).ok(), fits.then_some(time), "{text:?}");

            let (v4, v6) = (rng.u32(..).to_be_bytes(), rng.u128(..).to_be_bytes());
            for socket in [SocketAddr::from((v4, rng.u16(..))), SocketAddr::from((v6, rng.u16(..)))] {
                assert_eq!(address(&format!("{pad}{socket}{pad}")), Ok(socket));
            }

            let number = rng.i32(-10..70_000);
            let read = count(&format!("{pad}{number}{pad}")).map(|count| i32::from(count.get()));
            assert_eq!(read.ok(), (1..=65535).contains(&number).then_some(number));
        }
    }

    #[test]
    fn an_accepted_name_is_canonical_and_is_one_part_of_a_url() {
        let mut rng = fastrand::Rng::with_seed(1);
        for parse in [namespace, object_name, cluster_id] {
            let parts = ["a", "Z", "7", "-", ".", "_", "/", "?", "%", " ", "é"];
            let texts = (0..2000)
                .map(|_| (0..rng.usize(..4)).map(|_| rng.choice(parts).unwrap()).collect::<String>());
            let names: Vec<_> = texts.filter_map(|text| parse(&text).ok()).collect();
            assert!(names.len() > 100);
            for name in names {
                assert_eq!(parse(&name).as_ref(), Ok(&name));
                assert!(!name.contains(['/', '?', '%', ' ', 'é']), "{name:?}");
            }
        }
        assert!([".", "..", "-a", "a."].iter().all(|text| object_name(text).is_err()));
    }
}
