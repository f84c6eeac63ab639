use hawser_provider::Properties;

pub(crate) const VOLUME: &str = "0f4c7a52-91be-4d36-8a0e-5b7c2d19e6f3";
pub(crate) const SERVER: &str = "7d1e0b98-3c25-4f6a-b741-e2a9c0d85f14";

pub(crate) fn map(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}
