//! YAML and JSON to values, with the line of every field. Scalars mean what they mean to kubectl,
//! which follows YAML 1.1: `0755` is octal, `on` is true even as a key, and a repeated key's last value wins.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

#[derive(Debug)]
pub struct Node {
    pub value: Value,
    pub lines: Lines,
}

/// The line of a value, and those of its fields or items, in the value's order.
#[derive(Debug, Default)]
pub struct Lines {
    line: u64,
    children: Vec<(Box<str>, Lines)>,
}

impl Lines {
    pub fn of(&self, path: &str) -> u64 {
        let path = path.trim_start_matches(['.', ']']);
        let child = if let Some((index, rest)) =
            path.strip_prefix('[').and_then(|path| path.split_once(']'))
        {
            index.parse().ok().and_then(|index: usize| Some((&self.children.get(index)?.1, rest)))
        } else {
            // Keys may hold dots, so the longest one that fits is meant.
            let fields = self.children.iter().filter(|(key, _)| !key.is_empty());
            let fitting =
                fields.filter_map(|(key, child)| Some((child, path.strip_prefix(&**key)?)));
            fitting
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(_, rest)| rest.len())
        };
        child.map_or(self.line, |(child, rest)| child.of(rest))
    }

    /// Those of each of a List's `items`.
    pub fn into_items(self) -> impl Iterator<Item = Self> {
        let items = self.children.into_iter().rfind(|(key, _)| &**key == "items");
        items.into_iter().flat_map(|(_, items)| items.children).map(|(_, item)| item)
    }
}

/// The documents of a file. An error is a line and a cause.
pub fn parse(source: &str) -> Result<Vec<Node>, (u64, String)> {
    // JSON is YAML, but for values that follow each other with no `---`, as jq prints them.
    let mut stream =
        serde_json::Deserializer::from_str(source).into_iter::<&serde_json::value::RawValue>();
    let values = source
        .trim_start()
        .starts_with('{')
        .then(|| stream.by_ref().collect::<Result<Vec<_>, _>>().ok())
        .flatten();
    let Some(values) = values else { return parse_yaml(source, 0) };
    let (mut nodes, mut rest, mut line) = (Vec::new(), source, 0);
    for value in values {
        let (gap, after) = rest.split_once(value.get()).unwrap_or_default();
        line += gap.matches('\n').count() as u64;
        nodes.append(&mut parse_yaml(value.get(), line)?);
        line += value.get().matches('\n').count() as u64;
        rest = after;
    }
    Ok(nodes)
}

fn parse_yaml(source: &str, lines_before: u64) -> Result<Vec<Node>, (u64, String)> {
    // What aliases may expand to grows with the file, so a small one cannot exhaust the memory.
    let most = source.len() + 250_000;
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: most,
            max_nodes: most,
            max_events: most * 2,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_depth: 100,
            max_total_scalar_bytes: super::LARGEST_FILE * 2,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Spanned<Node>> =
        serde_saphyr::from_str_multiple_with_options(source, options).map_err(|error| {
            (lines_before + error.location().map_or(1, |place| place.line()), error.to_string())
        })?;
    let mut nodes: Vec<_> = documents.into_iter().map(located).collect();
    nodes.iter_mut().for_each(|node| node.lines.shift(lines_before));
    Ok(nodes)
}

impl Lines {
    fn shift(&mut self, by: u64) {
        self.line += by;
        self.children.iter_mut().for_each(|(_, child)| child.shift(by));
    }
}

fn located(Spanned { value: mut node, referenced, .. }: Spanned<Node>) -> Node {
    node.lines.line = referenced.line();
    node
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Node, E> {
            Ok(Node { value: scalar.into(), lines: Lines::default() })
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    /// kubectl sends `1.0` and `1e3` as integers.
    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        let value = number.to_string().parse::<i64>().map_or(number.into(), Value::from);
        Ok(Node { value, lines: Lines::default() })
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node { value: Value::Null, lines: Lines::default() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut items, mut lines) = (Vec::new(), Lines::default());
        while let Some(item) = access.next_element()?.map(located) {
            items.push(item.value);
            lines.children.push((Box::default(), item.lines));
        }
        Ok(Node { value: Value::Array(items), lines })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut fields, mut lines) = (Map::new(), Lines::default());
        while let Some((key, mut field)) = access.next_entry::<Spanned<Node>, Node>()? {
            field.lines.line = key.referenced.line();
            let key = match key.value.value {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => {
                    return Err(serde::de::Error::custom(
                        "a key must be text; is this a template that was not rendered?",
                    ));
                }
            };
            lines.children.push((key.as_str().into(), field.lines));
            fields.insert(key, field.value);
        }
        Ok(Node { value: Value::Object(fields), lines })
    }
}
