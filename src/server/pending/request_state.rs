//! `requestState`: what the server gives a client to bring back in the next input round.
//!
//! The state is a JSON object with the answers so far by their keys, and a [`Resume`] under `$`.
//! It is signed, as `1.EXPIRY.MAC.JSON`, where 1 is the version of the format.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::protocol::{RawJson, RpcError};
use crate::server::auth::{Identity, random_id};
use crate::server::error::{internal_error, invalid_params};
use crate::server::options::{ServerOptions, millis};
use crate::server::request::Request;
use crate::wire;
use crate::wire::json::raw;

const RESUME: &str = "$";
/// Deeper values count as they are written, which bounds the time that sorting takes.
const SORTED_DEPTH: usize = 16;

#[derive(Default)]
pub struct RequestState {
    pub answers: BTreeMap<String, RawJson>,
    pub resume: Resume,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resume {
    /// Run the handler again. Holds the key of each open input request that was sent under a name.
    Rerun(BTreeMap<String, String>),
    /// Go on with the handler that is paused under this id.
    Paused(String),
    /// Run the backend again, and give it this state of its own.
    Backend(Option<String>),
}

impl Default for Resume {
    fn default() -> Self {
        Self::Rerun(BTreeMap::new())
    }
}

impl RequestState {
    /// The state that came with `request`, if any did.
    pub fn open(request: &Request, options: &ServerOptions) -> Result<Option<Self>, RpcError> {
        let Some(text) = request.param::<Option<String>>("requestState")? else { return Ok(None) };
        let json = verify(&text, request, options)?;
        request.params().lease().grow(wire::decoded_size(json))?;
        let mut answers: BTreeMap<String, RawJson> =
            serde_json::from_str(json).map_err(|_| foreign())?;
        let resume = answers.remove(RESUME).map(|resume| resume.parse().map_err(|_| foreign()));
        Ok(Some(Self { answers, resume: resume.transpose()?.unwrap_or_default() }))
    }

    pub fn seal(mut self, request: &Request, options: &ServerOptions) -> Result<String, RpcError> {
        self.answers.insert(RESUME.into(), raw::encode(&self.resume)?);
        let json = serde_json::to_string(&self.answers).map_err(internal_error)?;
        let key =
            keys(options).first().ok_or_else(|| internal_error("there are no random numbers"))?;
        let expiry = now() + millis(options.request_state_ttl);
        let mac = mac(key, &fingerprint(request)?, expiry, &json)?.finalize().into_bytes();
        Ok(format!("1.{expiry}.{}.{json}", BASE64.encode(mac)))
    }
}

/// A digest of who asks for what, which is the same in every round of a request.
pub fn fingerprint(request: &Request) -> Result<[u8; 32], RpcError> {
    // A client may write the same arguments in another order.
    let arguments = request.param::<Option<RawJson>>("arguments")?;
    let arguments =
        arguments.map(|arguments| sorted(arguments.as_str(), SORTED_DEPTH)).unwrap_or_default();
    let who = request.caller().identity().map(Identity::name);
    let head = json!([who, request.method(), request.name()]).to_string();
    Ok(Sha256::new_with_prefix(head).chain_update(arguments).finalize().into())
}

/// JSON text with the members of each object in order. Numbers keep every digit.
fn sorted(json: &str, depth: usize) -> String {
    let Some(depth) = depth.checked_sub(1) else { return json.to_owned() };
    let mut members = BTreeMap::new();
    if raw::each_member(json, |name, value| {
        drop(members.insert(name.to_owned(), sorted(value, depth)))
    }) {
        let mut object = raw::Object::with_capacity(json.len());
        members.iter().for_each(|(name, value)| object.push(name, value));
        object.finish()
    } else if let Ok(text) = serde_json::from_str::<String>(json) {
        json!(text).to_string()
    } else {
        raw::edit_items(json, |item| sorted(item, depth))
    }
}

/// The first key signs, and all verify. Without any in the options, this process makes its own.
fn keys(options: &ServerOptions) -> &[Vec<u8>] {
    static OWN: LazyLock<Vec<Vec<u8>>> =
        LazyLock::new(|| random_id().into_iter().map(String::into_bytes).collect());
    if options.secrets.state_keys.is_empty() { &OWN } else { &options.secrets.state_keys }
}

/// Gives the JSON in a signed state.
fn verify<'a>(
    text: &'a str,
    request: &Request,
    options: &ServerOptions,
) -> Result<&'a str, RpcError> {
    let ["1", expiry, tag, json] = Vec::from_iter(text.splitn(4, '.'))[..] else {
        return Err(foreign());
    };
    let (expiry, tag) = expiry.parse().ok().zip(BASE64.decode(tag).ok()).ok_or_else(foreign)?;
    let fingerprint = fingerprint(request)?;
    let signed_with = |key: &Vec<u8>| {
        mac(key, &fingerprint, expiry, json).is_ok_and(|mac| mac.verify_slice(&tag).is_ok())
    };
    if !keys(options).iter().any(signed_with) {
        return Err(foreign());
    }
    if expiry <= now() {
        return Err(invalid_params("`requestState` has expired (request_state_ttl)"));
    }
    Ok(json)
}

fn mac(key: &[u8], fingerprint: &[u8], expiry: u64, json: &str) -> Result<Hmac<Sha256>, RpcError> {
    // An unset variable must not become a key that everybody knows.
    if key.is_empty() {
        return Err(internal_error("the server's key is empty (request_state_key)"));
    }
    let mac = Hmac::<Sha256>::new_from_slice(key).map_err(internal_error)?;
    Ok(mac.chain_update(fingerprint).chain_update(expiry.to_be_bytes()).chain_update(json))
}

fn now() -> u64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO))
}

fn foreign() -> RpcError {
    invalid_params(
        "`requestState` is not one that this server gave out for this request; replicas need a \
         common key (request_state_key)",
    )
}
