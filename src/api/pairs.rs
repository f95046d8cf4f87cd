//! A read-only string map in one allocation. Labels and annotations of every pod are held so.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

/// Each key and each value is followed by a NUL.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pairs(Box<str>);

impl Pairs {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.split_terminator('\0');
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(k, value)| (k == key).then_some(value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn push(packed: &mut String, text: &str) {
    if text.contains('\0') {
        packed.push_str(&text.replace('\0', "\u{fffd}"));
    } else {
        packed.push_str(text);
    }
    packed.push('\0');
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut packed = String::new();
        for (key, value) in pairs {
            push(&mut packed, key.as_ref());
            push(&mut packed, value.as_ref());
        }
        Self(packed.into())
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Packer;
        impl<'de> Visitor<'de> for Packer {
            type Value = Pairs;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_unit<E>(self) -> Result<Pairs, E> {
                Ok(Pairs::default())
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
                let mut packed = String::with_capacity(512);
                while let Some((key, value)) = map.next_entry::<Text, Option<Text>>()? {
                    push(&mut packed, &key.0);
                    push(&mut packed, value.as_ref().map_or("", |value| &value.0));
                }
                Ok(Pairs(packed.into()))
            }
        }
        deserializer.deserialize_any(Packer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nul_in_a_value_cannot_forge_a_key() {
        let pairs: Pairs =
            serde_json::from_str(r#"{"a": "x\u0000b\u0000y", "c": "", "d": null}"#).unwrap();
        assert_eq!(pairs.get("b"), None);
        assert_eq!((pairs.get("c"), pairs.get("d")), (Some(""), Some("")));
    }
}
