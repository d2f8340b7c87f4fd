//! Finds tools by words, with BM25.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bm25::{
    DefaultTokenizer, EmbedderBuilder, Embedding, Language, Scorer, TokenEmbedding, Tokenizer,
};
use heck::ToSnakeCase;
use serde_json::Value;

use super::json::truncate;
use crate::protocol::Tool;

/// How much a word of the parameters counts, against one of the description. They say what a tool
/// takes and not what it does, and many tools share them.
const PARAMETER_WEIGHT: f32 = 0.3;
/// English stop words that tell tools apart, as in `scroll_up` and `scroll_down`.
const PARTICLES: &[&str] = &["down", "off", "out", "up"];
/// How many bytes of a query, a description or a tool's parameters are read.
const MAX_TEXT: usize = 16 * 1024;
/// How many words of a query count.
const MAX_QUERY_WORDS: usize = 64;

/// An index of tools, by the words of their names, descriptions and parameters.
///
/// Names are split at case and punctuation, and English words match by their stems.
///
/// The ranking is BM25. Names count twice, and parameters at 0.3 of the weight. Other languages
/// than English match by their words or syllables.
///
/// ```
/// use mcp_dial::{json, model::Search, protocol::Tool};
///
/// let tools = ["createIssue", "list_branches"].map(|name| Tool::new(name, json!({})));
/// let search = Search::new(tools);
/// assert_eq!(search.find("creating issues", 5)[0].name, "createIssue");
/// ```
pub struct Search {
    tools: Arc<[Tool]>,
    by_name: HashMap<String, usize>,
    words: Words,
    /// The number of each stem that some tool has.
    stems: HashMap<String, u32>,
    scorer: Scorer<usize>,
}

impl Search {
    /// Indexes the tools, in time proportional to their text.
    pub fn new(tools: impl Into<Arc<[Tool]>>) -> Self {
        let (tools, words) = (tools.into(), Words(DefaultTokenizer::new(Language::English)));
        let mut stems = HashMap::new();
        let mut weights = vec![HashMap::<u32, f32>::new(); tools.len()];
        let fields = [(summary as fn(&Tool) -> String, 1.0), (parameters, PARAMETER_WEIGHT)];
        // Each field has its own average length, so that long parameters do not dilute a name.
        for (field, weight) in fields {
            let documents: Vec<_> = tools.iter().map(|tool| words.stems(&field(tool))).collect();
            let average = documents.iter().map(Vec::len).sum::<usize>() as f32 / tools.len() as f32;
            let embedder = EmbedderBuilder::<u32, Stems>::with_avgdl(average.max(1.0)).build();
            for (document, weights) in documents.into_iter().zip(&mut weights) {
                let Embedding(terms) = embedder.embed(&document.join(" "));
                let distinct: HashMap<_, _> = document.into_iter().zip(terms).collect();
                for (stem, term) in distinct {
                    let next = stems.len() as u32;
                    let number = *stems.entry(stem).or_insert(next);
                    *weights.entry(number).or_default() += weight * term.value;
                }
            }
        }
        let mut scorer = Scorer::new();
        for (position, weights) in weights.into_iter().enumerate() {
            scorer.upsert(&position, embedding(weights));
        }
        let by_name = tools.iter().map(|tool| tool.name.clone()).zip(0..).collect();
        Self { tools, by_name, words, stems, scorer }
    }

    /// Up to `limit` tools that share a word with `query`, best first. A tool whose name is the
    /// whole query comes first, and ties keep the order of the list.
    pub fn find(&self, query: &str, limit: usize) -> Vec<&Tool> {
        let mut numbers: Vec<u32> = Vec::new();
        for number in self.words.stems(query).iter().filter_map(|stem| self.stems.get(stem)) {
            if numbers.len() < MAX_QUERY_WORDS && !numbers.contains(number) {
                numbers.push(*number);
            }
        }
        let mut matches =
            self.scorer.matches(&embedding(numbers.into_iter().map(|number| (number, 1.0))));
        matches.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id)));
        let named = self.by_name.get(query.trim()).copied();
        let others = matches.into_iter().map(|found| found.id).filter(|id| Some(*id) != named);
        named.into_iter().chain(others).filter_map(|id| self.tools.get(id)).take(limit).collect()
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search").field("tools", &self.tools.len()).finish_non_exhaustive()
    }
}

fn embedding(weights: impl IntoIterator<Item = (u32, f32)>) -> Embedding {
    Embedding(weights.into_iter().map(|(index, value)| TokenEmbedding { index, value }).collect())
}

/// The name counts twice.
fn summary(tool: &Tool) -> String {
    let title = tool.title.as_ref().or_else(|| tool.annotations.as_ref()?.title.as_ref());
    let texts = [Some(&tool.name), Some(&tool.name), title, tool.description.as_ref()];
    texts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ")
}

/// The names, descriptions and allowed strings in a tool's schema, at any depth.
fn parameters(tool: &Tool) -> String {
    fn collect<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("description" | "const", Value::String(text)) => texts.push(text),
                ("enum", Value::Array(values)) => {
                    texts.extend(values.iter().filter_map(Value::as_str))
                }
                ("properties" | "$defs" | "definitions", Value::Object(schemas)) => {
                    texts.extend(schemas.keys().map(String::as_str));
                    schemas.values().for_each(|schema| collect(schema, texts));
                }
                (_, Value::Array(schemas)) => {
                    schemas.iter().for_each(|schema| collect(schema, texts))
                }
                _ => collect(value, texts),
            }
        }
    }
    let (schema, mut texts) = (tool.input_schema.parse().unwrap_or_default(), Vec::new());
    collect(&schema, &mut texts);
    texts.join(" ")
}

/// Turns text into stems.
struct Words(DefaultTokenizer);

impl Words {
    fn stems(&self, text: &str) -> Vec<String> {
        let mut words = String::new();
        for word in truncate(text, MAX_TEXT).split(|c: char| !c.is_alphanumeric()) {
            words.extend([word, " "]);
            // `GitHub` is kept whole as well, since a query may spell it `github`.
            if word.chars().skip(1).any(char::is_uppercase) && word.chars().any(char::is_lowercase)
            {
                words.extend([&word.to_snake_case().replace('_', " "), " "]);
            }
        }
        let particle =
            |word: &str| PARTICLES.iter().find(|particle| particle.eq_ignore_ascii_case(word));
        let mut stems = self.0.tokenize(&words);
        stems.extend(words.split(' ').filter_map(particle).map(|particle| particle.to_string()));
        stems
    }
}

/// Reads stems that are already made, one for each word.
#[derive(Default)]
struct Stems;

impl Tokenizer for Stems {
    fn tokenize(&self, stems: &str) -> Vec<String> {
        stems.split_terminator(' ').map(String::from).collect()
    }
}
