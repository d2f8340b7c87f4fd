//! Codex: TOML, with no variables, entries that merge key by key, and one redirect for all logins.

use crate::config::dialect::environment::{Environment, SHORT_LIST};
use crate::config::dialect::locations::{Base, UpTo, both};
use crate::config::dialect::stack::Stack;
use crate::config::dialect::variables::{Form, Style};
use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, Server};
use crate::config::document::toml;
use crate::config::document::tree::{Checked, Node};
use crate::config::entry::Entry;
use crate::config::entry::inherited::Inherits;

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        both(Base::Variable("CODEX_HOME", ".codex"), &["config.toml"]),
        both(Base::Parents(UpTo::Repository), &[".codex/config.toml"]),
    ],
    merge: Node::merge,
    recognizes: |root| root.get("mcp_servers").is_some(),
    parser: toml::parse,
    sections: &[&["mcp_servers"]],
    finish,
    keys: Keys { headers: &["http_headers"], oauth: &[("scopes", "scopes")], ..KEYS },
    variables: Style { form: Form::Literal, ..BRACES },
    environment: Environment { inherits: Inherits::ShortListWithoutProxies, ..SHORT_LIST },
    ..COMMON
};

fn finish(stack: &Stack<'_>, _: &Server<'_>, entry: &mut Entry) -> Checked<()> {
    let Entry::Http(http) = entry else { return Ok(()) };
    let keys =
        [("mcp_oauth_callback_port", "callbackPort"), ("mcp_oauth_callback_url", "redirectUri")];
    for (theirs, ours) in keys {
        if let Some(value) = stack.setting(&[theirs]) {
            http.oauth.get_or_insert_default().entry(ours).or_insert(value.node.to_json());
        }
    }
    Ok(())
}
