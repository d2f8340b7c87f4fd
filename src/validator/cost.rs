//! Counts the steps of a check before it is made, as if every branch were taken.
//!
//! A step is one subschema applied to one value.

use std::collections::HashSet;

use serde_json::Value;

use super::graph::{Graph, address, size};

/// A check may take this many steps, and [`STEPS_PER_VALUE`] more for each value that it is given.
const STEPS: usize = 1_000_000;
const STEPS_PER_VALUE: usize = 100;

/// Each step can leave a mistake in memory, so only this many may be searched for mistakes at once.
const STEPS_WITH_MISTAKES: usize = 100_000;

/// How many subschemas may apply within one another. `jsonschema` recurses for each.
const DEPTH: usize = 512;

pub enum Affordable {
    AllMistakes,
    FirstMistake,
    /// For a verdict alone, `jsonschema` applies the target of a reference to a value only once.
    Verdict,
}

pub fn measure(graph: &Graph, value: &Value) -> Result<Affordable, String> {
    let walk = |limit, visited| {
        let (steps, most_in_alternatives, depth, active) = Default::default();
        let mut walk = Walk { graph, limit, visited, steps, most_in_alternatives, depth, active };
        walk.apply(0, value).map(|()| walk)
    };
    if walk(STEPS_WITH_MISTAKES, None).is_ok() {
        return Ok(Affordable::AllMistakes);
    }
    let limit = STEPS + STEPS_PER_VALUE * size(value);
    let measured = match walk(limit, None) {
        // The first mistake of an `anyOf` holds all the mistakes of its alternatives.
        Ok(walk) if walk.most_in_alternatives <= STEPS_WITH_MISTAKES => {
            Ok(Affordable::FirstMistake)
        }
        Ok(_) => Ok(Affordable::Verdict),
        Err(Over::Steps) if graph.context_free => {
            walk(limit, Some(HashSet::new())).map(|_| Affordable::Verdict)
        }
        Err(over) => Err(over),
    };
    measured.map_err(|over| match over {
        Over::Steps => format!("checking it against the schema is over the limit of {limit} steps"),
        Over::Depth => format!("checking it nests subschemas over the limit of {DEPTH} levels"),
    })
}

enum Over {
    Steps,
    Depth,
}

/// A subschema's position, and a value's address.
type Application = (usize, usize);

struct Walk<'a> {
    graph: &'a Graph,
    limit: usize,
    /// If present, the target of a reference counts once for each value.
    visited: Option<HashSet<Application>>,
    steps: usize,
    most_in_alternatives: usize,
    depth: usize,
    /// For each target of a reference, the address of the value that it is being applied to.
    active: Vec<usize>,
}

impl Walk<'_> {
    fn apply(&mut self, position: usize, value: &Value) -> Result<(), Over> {
        let Some(node) = self.graph.nodes.get(position) else { return Ok(()) };
        let start = self.steps;
        let children =
            value.as_object().map(|members| members.len()).or(value.as_array().map(Vec::len));
        self.steps += node.weight + children.unwrap_or(0) / 8;
        self.steps += if node.reads_all { size(value) } else { 0 };
        if self.steps > self.limit {
            return Err(Over::Steps);
        }
        if self.depth == DEPTH {
            return Err(Over::Depth);
        }
        self.depth += 1;
        for _ in 0..=u8::from(node.has_unevaluated) {
            self.apply_all(&node.same_value, value)?;
            node.references.iter().try_for_each(|&target| self.follow(target, value))?;
        }
        for (name, member) in value.as_object().into_iter().flatten() {
            match node.named_members.get(name) {
                Some(&named) => self.apply(named, member)?,
                None => self.apply_all(&node.other_members, member)?,
            }
            self.apply_all(&node.every_member, member)?;
            if !node.member_names.is_empty() {
                // A name is not a value of its own, so no verdict on it is reused.
                let visited = self.visited.take();
                self.apply_all(&node.member_names, &name.as_str().into())?;
                self.visited = visited;
            }
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.apply_all(node.first_items.get(index..=index).unwrap_or_default(), item)?;
            self.apply_all(&node.every_item, item)?;
        }
        self.depth -= 1;
        if node.has_alternatives {
            self.most_in_alternatives = self.most_in_alternatives.max(self.steps - start);
        }
        Ok(())
    }

    fn follow(&mut self, target: usize, value: &Value) -> Result<(), Over> {
        self.steps += 1;
        let here = address(value);
        let outer = self.set_active(target, here);
        if outer == here {
            // `jsonschema` stops at a cycle too, but cannot reuse a verdict from inside one.
            return if self.visited.is_some() { Err(Over::Steps) } else { Ok(()) };
        }
        if self.visited.as_mut().is_none_or(|visited| visited.insert((target, here))) {
            self.apply(target, value)?;
        }
        self.set_active(target, outer);
        Ok(())
    }

    /// Gives the address that was there.
    fn set_active(&mut self, target: usize, value: usize) -> usize {
        self.active.resize(self.graph.nodes.len(), 0);
        self.active.get_mut(target).map_or(0, |active| std::mem::replace(active, value))
    }

    fn apply_all(&mut self, positions: &[usize], value: &Value) -> Result<(), Over> {
        positions.iter().try_for_each(|&position| self.apply(position, value))
    }
}
