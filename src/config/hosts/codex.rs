//! Codex: TOML, with no variables, and one redirect for all logins.

use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, Source};
use crate::config::entry::Entry;
use crate::config::field::Checked;
use crate::config::folders::Base;
use crate::config::syntax;
use crate::config::variables::{Form, Style};

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        (Base::Variable("CODEX_HOME", ".codex"), "config.toml"),
        (Base::Project, ".codex/config.toml"),
    ],
    endings: &["*.toml"],
    parser: syntax::toml::parse,
    sections: &[&["mcp_servers"]],
    finish,
    keys: Keys { headers: &["http_headers"], oauth: &[("scopes", "scopes")], ..KEYS },
    variables: Style { form: Form::Literal, ..BRACES },
    ..COMMON
};

fn finish(source: &Source, _: &str, entry: &mut Entry) -> Checked<()> {
    let Entry::Http(http) = entry else { return Ok(()) };
    let keys =
        [("mcp_oauth_callback_port", "callbackPort"), ("mcp_oauth_callback_url", "redirectUri")];
    for (theirs, ours) in keys {
        if let Some(value) = source.setting(&[theirs]) {
            http.oauth.get_or_insert_default().entry(ours).or_insert(value.node.to_json());
        }
    }
    Ok(())
}
