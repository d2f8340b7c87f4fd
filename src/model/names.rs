//! The names that each provider accepts for tools and parameters, and substitutes for the others.

use super::provider::Api;

/// A name is ASCII letters, digits, `_` and `punctuation`.
#[derive(Clone, Copy)]
pub(super) struct NameRule {
    max_length: usize,
    punctuation: &'static str,
    /// Whether it must start with a letter or `_`.
    letter_first: bool,
}

impl NameRule {
    pub fn for_tools(api: Api) -> Self {
        match api {
            Api::Gemini => Self { max_length: 128, punctuation: "-.:", letter_first: true },
            _ => Self { max_length: 64, punctuation: "-", letter_first: false },
        }
    }

    /// The rule for a tool's top-level parameters, if there is one.
    pub fn for_parameters(api: Api) -> Option<Self> {
        match api {
            Api::Chat | Api::Responses => None,
            Api::Gemini => Some(Self { max_length: 64, punctuation: "", letter_first: true }),
            Api::Anthropic | Api::Bedrock => {
                Some(Self { max_length: 64, punctuation: "-.", letter_first: false })
            }
        }
    }

    pub fn accepts(self, name: &str) -> bool {
        (1..=self.max_length).contains(&name.len())
            && name.chars().all(|c| self.allows(c))
            && self.starts_well(name)
    }

    /// The name itself, or a substitute if the rule refuses it.
    pub fn offered(self, name: &str) -> String {
        if self.accepts(name) { name.to_owned() } else { self.hashed(name) }
    }

    /// The closest name that the rule accepts.
    pub fn closest(self, name: &str) -> String {
        let mut closest: String =
            name.chars().map(|c| if self.allows(c) { c } else { '_' }).collect();
        if !self.starts_well(&closest) {
            closest.insert(0, '_');
        }
        closest.truncate(self.max_length);
        closest
    }

    /// The closest name, ending in a hash of the original. It depends on no other name, so it
    /// means the same tool however the list changes.
    pub fn hashed(self, name: &str) -> String {
        let suffix = format!("_{}", crate::util::name_hash(name));
        Self { max_length: self.max_length - suffix.len(), ..self }.closest(name) + &suffix
    }

    fn allows(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_' || self.punctuation.contains(c)
    }

    fn starts_well(self, name: &str) -> bool {
        name.starts_with(|c: char| !self.letter_first || c.is_ascii_alphabetic() || c == '_')
    }
}
