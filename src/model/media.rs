//! Which images, sounds and documents each provider takes.

use super::provider::Api;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Image,
    Audio,
    Pdf,
}

/// A format that some provider takes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Format {
    pub kind: Kind,
    pub mime_type: &'static str,
    /// What Bedrock and Chat Completions call it.
    pub name: &'static str,
}

impl Format {
    /// Goes by the bytes of an image or a PDF: servers often mislabel screenshots, and a provider
    /// refuses the whole request over a label that does not match.
    pub fn of(bytes: &[u8], label: &str) -> Option<Self> {
        let (kind, mime_type, name) = match (bytes, label) {
            ([0x89, b'P', b'N', b'G', ..], _) => (Kind::Image, "image/png", "png"),
            ([0xff, 0xd8, 0xff, ..], _) => (Kind::Image, "image/jpeg", "jpeg"),
            ([b'G', b'I', b'F', b'8', ..], _) => (Kind::Image, "image/gif", "gif"),
            ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => {
                (Kind::Image, "image/webp", "webp")
            }
            ([b'%', b'P', b'D', b'F', ..], _) => (Kind::Pdf, "application/pdf", "pdf"),
            ([], _) => return None,
            (_, "audio/wav" | "audio/wave" | "audio/x-wav") => (Kind::Audio, "audio/wav", "wav"),
            (_, "audio/mpeg" | "audio/mp3") => (Kind::Audio, "audio/mpeg", "mp3"),
            (_, "audio/ogg") => (Kind::Audio, "audio/ogg", "ogg"),
            _ => return None,
        };
        Some(Self { kind, mime_type, name })
    }

    pub fn is_taken_by(self, api: Api) -> bool {
        match (self.kind, api) {
            (Kind::Image, Api::Gemini) => self.name != "gif",
            (Kind::Audio, Api::Chat) => self.name != "ogg",
            (Kind::Audio, Api::Anthropic | Api::Bedrock) => false,
            _ => true,
        }
    }
}

/// Whether a blob of this media type is text in base64.
pub(super) fn is_text(mime_type: &str) -> bool {
    mime_type.starts_with("text/")
        || ["json", "/xml", "+xml", "yaml"].iter().any(|ending| mime_type.ends_with(ending))
}
