//! JSON, by top-level member or item. A section's heading is the JSON pointer of its first member or item.

use std::{fmt, ops::Range};

use serde::{
    Deserializer as _,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use crate::outline::Outline;

pub fn outline(text: &str) -> Option<Outline> {
    let mut deserializer = Deserializer::from_str(text);
    let outline = deserializer.deserialize_any(TopLevel { text }).ok()?;
    deserializer.end().ok().map(|()| outline)
}

/// Reads JSON Lines as if they were the items of an array.
pub fn outline_lines(text: &str) -> Option<Outline> {
    let mut outline = Outline::default();
    for (index, item) in Deserializer::from_str(text).into_iter::<&RawValue>().enumerate() {
        outline.piece(text, place(text, item.ok()?), || format!("/{index}"));
    }
    Some(outline)
}

struct TopLevel<'a> {
    text: &'a str,
}

impl<'a> Visitor<'a> for TopLevel<'a> {
    type Value = Outline;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        for index in 0usize.. {
            let Some(item) = items.next_element()? else { break };
            // The first section takes the opening bracket.
            let Range { start, end } = place(self.text, item);
            outline.piece(self.text, if index == 0 { 0 } else { start }..end, || format!("/{index}"));
        }
        Ok(outline)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        for index in 0usize.. {
            let Some((key, value)) = members.next_entry::<&RawValue, &RawValue>()? else { break };
            let name: String = serde_json::from_str(key.get()).map_err(A::Error::custom)?;
            let start = if index == 0 { 0 } else { place(self.text, key).start };
            let pointer = || format!("/{}", name.replace('~', "~0").replace('/', "~1"));
            outline.piece(self.text, start..place(self.text, value).end, pointer);
        }
        Ok(outline)
    }
}

/// Returns the range of `value` in `text`, from which it must be borrowed.
fn place(text: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}
