//! Builds a JSON value from any deserializer, within limits on depth and memory.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// About what one value costs in memory, apart from its text.
const VALUE_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Excess {
    Depth,
    Size,
}

pub(crate) struct Limits {
    depth: usize,
    bytes_left: Cell<usize>,
    excess: Cell<Option<Excess>>,
}

impl Limits {
    pub fn new(depth: usize, bytes: usize) -> Self {
        Self { depth, bytes_left: Cell::new(bytes), excess: Cell::new(None) }
    }

    /// The limit that stopped a read, if one did.
    pub fn excess(&self) -> Option<Excess> {
        self.excess.get()
    }

    pub fn read<'de, D: de::Deserializer<'de>>(&self, from: D) -> Result<Value, D::Error> {
        Builder { limits: self, depth: 0 }.deserialize(from)
    }

    pub fn read_json(&self, text: &str) -> serde_json::Result<Value> {
        let mut from = serde_json::Deserializer::from_str(text);
        let value = self.read(&mut from)?;
        from.end().map(|()| value)
    }

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(bytes).ok_or_else(|| self.stop(Excess::Size))?);
        Ok(())
    }

    fn stop<E: de::Error>(&self, excess: Excess) -> E {
        self.excess.set(Some(excess));
        E::custom("over a limit")
    }
}

/// About how much memory a value takes.
pub(crate) fn weight(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
            _ => 0,
        }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    limits: &'a Limits,
    depth: usize,
}

impl Builder<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == self.limits.depth {
            return Err(self.limits.stop(Excess::Depth));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        self.limits.spend(VALUE_BYTES)?;
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    // JSON Schema counts `1.0` as an integer, and servers that want one often do not.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = value.fract() == 0.0 && value.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
        Ok(if whole { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.limits.spend(text.len())?;
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = from.next_element_seed(inner)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut fields = Map::new();
        while let Some(key) = from.next_key_seed(inner)? {
            let key = match key {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(de::Error::custom("a key is not a scalar")),
                scalar => scalar.to_string(),
            };
            fields.insert(key, from.next_value_seed(inner)?);
        }
        Ok(fields.into())
    }
}
