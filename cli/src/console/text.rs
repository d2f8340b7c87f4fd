//! Styled text. All of it is escaped as it is written, so a server cannot control the terminal.

use std::fmt::{Display, Write};

use clap::builder::styling::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default().bold();

#[derive(Default)]
pub struct Text(Vec<(Style, String)>);

impl Text {
    pub fn of(style: Style, text: impl Display) -> Self {
        Self(vec![(style, text.to_string())])
    }

    pub fn add(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.0.push((style, text.to_string()));
        self
    }

    /// Adds text, and a line break unless it ends with one.
    pub fn line(&mut self, text: impl Display) -> &mut Self {
        let mut text = text.to_string();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        self.0.push((PLAIN, text));
        self
    }

    pub fn indented(&mut self, width: usize, text: &str) -> &mut Self {
        for line in text.trim().lines() {
            self.line(format!("{:width$}{line}", "").trim_end());
        }
        self
    }

    /// Adds one item of a listing.
    pub fn item(&mut self, name: &str, rest: &str, description: Option<&str>) {
        self.add(BOLD, name).line(rest).indented(4, &summary(description.unwrap_or_default()));
    }

    /// What goes into a pipe may reach a terminal later, so the characters that start an escape
    /// sequence are escaped there too. Other control characters are left to it as data.
    pub fn render(&self, is_terminal: bool, colour: bool) -> String {
        let mut rendered = String::new();
        for (style, text) in &self.0 {
            let style = if colour { *style } else { PLAIN };
            let _ = write!(rendered, "{style}");
            let mut chars = text.chars().peekable();
            while let Some(c) = chars.next() {
                let is_layout =
                    matches!(c, '\n' | '\t') || c == '\r' && chars.peek() == Some(&'\n');
                if starts_sequence(c) || is_terminal && c.is_control() && !is_layout {
                    rendered.extend(c.escape_default());
                } else {
                    rendered.push(c);
                }
            }
            let _ = write!(rendered, "{style:#}");
        }
        rendered
    }
}

fn starts_sequence(c: char) -> bool {
    matches!(c, '\u{1b}' | '\u{80}'..='\u{9f}')
}

/// The same JSON value, without the control characters that JSON lets stand unescaped.
pub fn printable_json(json: &str) -> String {
    let mut printable = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\r' => {}
            '\u{7f}'..='\u{9f}' => drop(write!(printable, "\\u{:04x}", c as u32)),
            _ => printable.push(c),
        }
    }
    printable
}

/// The first paragraph of a description, on one short line.
pub fn summary(description: &str) -> String {
    const LENGTH: usize = 160;
    let paragraph = description.trim().lines().take_while(|line| !line.trim().is_empty());
    let line = Vec::from_iter(paragraph.flat_map(str::split_whitespace)).join(" ");
    match line.char_indices().nth(LENGTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// `count(2, "tool")` is "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The word as it would be typed in a POSIX shell.
pub fn quote(word: impl ToString) -> String {
    shlex::try_quote(&word.to_string()).map(String::from).unwrap_or_default()
}
