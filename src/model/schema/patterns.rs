//! Which regular expressions a provider can be given. One that it cannot compile fails the request.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, Literal, LiteralKind, RepetitionKind,
    RepetitionRange,
};

/// The largest count of repetitions, characters or items that is left in a schema. llama.cpp writes
/// a rule of its grammar for each, and gives up on a grammar with too many.
pub const MAX_COUNT: u32 = 100;

/// Whether every provider's engine compiles it. The parser rejects look-around and back-references;
/// Python rejects `\p` and `(?<name>`.
pub fn is_portable(pattern: &str) -> bool {
    parse(pattern).is_some()
}

/// Whether llama.cpp also turns it into a grammar that means the same. That needs both anchors, and
/// has no `\d` or other classes by name. It must not match a quote, which would end the string.
pub fn is_simple(pattern: &str) -> bool {
    let is_anchor = |ast: &Ast, kind| matches!(ast, Ast::Assertion(anchor) if anchor.kind == kind);
    let Some(Ast::Concat(all)) = &parse(pattern) else { return false };
    let [first, inner @ .., last] = all.asts.as_slice() else { return false };
    is_anchor(first, AssertionKind::StartLine)
        && is_anchor(last, AssertionKind::EndLine)
        && !inner.is_empty()
        && inner.iter().all(|ast| is_plain(ast, MAX_COUNT))
}

fn parse(pattern: &str) -> Option<Ast> {
    let is_known = !["\\p", "\\P", "(?<"].iter().any(|syntax| pattern.contains(syntax));
    Parser::new().parse(pattern).ok().filter(|_| is_known)
}

/// `room` is how often this part may still be repeated, since nested counts multiply.
fn is_plain(ast: &Ast, room: u32) -> bool {
    match ast {
        Ast::Literal(literal) => is_plain_char(literal, "^$.[]()|{}*+?"),
        Ast::ClassBracketed(class) => {
            !class.negated && matches!(&class.kind, ClassSet::Item(item) if is_plain_item(item))
        }
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let count = match repetition.op.kind {
                RepetitionKind::Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => count,
                _ => 1,
            };
            repetition.greedy
                && (1..=room).contains(&count)
                && is_plain(&repetition.ast, room / count)
        }
        Ast::Group(group) => {
            matches!(group.kind, GroupKind::CaptureIndex(_)) && is_plain(&group.ast, room)
        }
        Ast::Alternation(alternation) => alternation.asts.iter().all(|ast| is_plain(ast, room)),
        Ast::Concat(concat) => concat.asts.iter().all(|ast| is_plain(ast, room)),
        _ => false,
    }
}

fn is_plain_item(item: &ClassSetItem) -> bool {
    match item {
        ClassSetItem::Literal(literal) => is_plain_char(literal, ""),
        ClassSetItem::Range(range) => {
            [&range.start, &range.end].iter().all(|end| is_plain_char(end, ""))
                && !['"', '\\'].iter().any(|c| (range.start.c..=range.end.c).contains(c))
        }
        ClassSetItem::Union(union) => union.items.iter().all(is_plain_item),
        _ => false,
    }
}

fn is_plain_char(literal: &Literal, escapable: &str) -> bool {
    match literal.kind {
        LiteralKind::Verbatim => (' '..='~').contains(&literal.c) && !"\"[]{}".contains(literal.c),
        _ => literal.kind == LiteralKind::Meta && escapable.contains(literal.c),
    }
}
