use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

/// A time to the second, in four bytes. One that cannot be read is merely unknown.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment(u32);

impl Moment {
    pub(crate) fn time(self) -> Option<Timestamp> {
        Timestamp::from_second(self.0.into()).ok().filter(|_| self.0 > 0)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Time(Timestamp),
            Other(IgnoredAny),
        }

        Ok(match Written::deserialize(input)? {
            Written::Time(time) => Self(time.as_second().try_into().unwrap_or_default()),
            Written::Other(_) => Self::default(),
        })
    }
}
