//! One resource or template: its definition, and what its handler sees.

use std::fmt;
use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::handler::{Completers, Handler, HandlerResult, to_rpc_error};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
use crate::protocol::{
    CompleteRequest, ReadResourceResult, Resource, ResourceContents, ResourceTemplate, RpcError,
};
use crate::server::error::not_found;
use crate::server::request::Request;
use crate::uri_template::{UriTemplate, Variables};

/// A resource's URI, name and description. For anything else, make one from a [`Resource`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ResourceDefinition(Resource);

impl ResourceDefinition {
    /// Makes a definition. It is checked when it is added.
    pub fn new(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self(Resource { description: Some(description.into()), ..Resource::new(uri, name) })
    }

    /// Sets the media type, in the listing and in what [`ResourceCall`] makes.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self(Resource { mime_type: Some(mime_type.into()), ..self.0 })
    }
}

impl From<Resource> for ResourceDefinition {
    fn from(resource: Resource) -> Self {
        Self(resource)
    }
}

/// A family of resources whose URIs fit an RFC 6570 template, such as `notes://{user}/{+path}`.
/// For anything but a name and a description, make one from a [`ResourceTemplate`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ResourceTemplateDefinition {
    template: ResourceTemplate,
    completers: Completers,
}

impl ResourceTemplateDefinition {
    /// Makes a definition. It is checked when it is added.
    pub fn new(
        uri_template: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        let description = Some(description.into());
        ResourceTemplate { description, ..ResourceTemplate::new(uri_template, name) }.into()
    }

    /// Sets the media type, in the listing and in what [`ResourceCall`] makes.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.template.mime_type = Some(mime_type.into());
        self
    }

    /// Suggests values for a variable, best first. The client gets the first 100, and the count.
    pub fn complete<H, F>(mut self, variable: impl Into<String>, handler: H) -> Self
    where
        H: Fn(CompleteRequest, Request) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<Vec<String>>> + Send + 'static,
    {
        self.completers.insert(variable.into(), handler);
        self
    }
}

impl From<ResourceTemplate> for ResourceTemplateDefinition {
    fn from(template: ResourceTemplate) -> Self {
        Self { template, completers: Completers::default() }
    }
}

/// One `resources/read`. It derefs to its [`Request`], which reports and asks for input.
#[derive(Clone)]
pub struct ResourceCall {
    request: Request,
    variables: Variables,
    mime_type: Option<String>,
}

impl ResourceCall {
    /// The URI that is read.
    pub fn uri(&self) -> &str {
        self.request.name()
    }

    /// A variable of the template, percent-decoded. It can hold any text, `/` and `..` included, so
    /// check it before you use it in a path.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// A result that is this text, with the URI and the definition's media type.
    pub fn text(&self, text: impl Into<String>) -> ReadResourceResult {
        ReadResourceResult::new([ResourceContents { text: Some(text.into()), ..self.contents() }])
    }

    /// Like [`text`](Self::text), for bytes.
    pub fn blob(&self, bytes: impl AsRef<[u8]>) -> ReadResourceResult {
        let blob = Some(BASE64_STANDARD.encode(bytes));
        ReadResourceResult::new([ResourceContents { blob, ..self.contents() }])
    }

    /// The error for a URI that fits the template but names nothing.
    pub fn not_found(&self) -> BoxError {
        not_found(self.uri()).into()
    }

    fn contents(&self) -> ResourceContents {
        ResourceContents { mime_type: self.mime_type.clone(), ..ResourceContents::new(self.uri()) }
    }
}

impl Deref for ResourceCall {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

/// Shows no URI, as it may be secret.
impl fmt::Debug for ResourceCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceCall").finish_non_exhaustive()
    }
}

type Reader = Handler<ResourceCall, ReadResourceResult>;

pub struct ResourceEntry {
    pub resource: Resource,
    handler: Reader,
}

impl ResourceEntry {
    pub fn new(ResourceDefinition(resource): ResourceDefinition, handler: Reader) -> Result<Self> {
        let problem = match url::Url::parse(&resource.uri) {
            _ if resource.name.trim().is_empty() => "the name is empty".into(),
            _ if resource.uri.contains('{') => "this is a template (add_resource_template)".into(),
            Err(cause) => format!("this is not a URI: {cause}"),
            Ok(_) => return Ok(Self { resource, handler }),
        };
        Err(invalid_resource(&resource.uri, &problem))
    }

    pub async fn read(&self, request: Request) -> Result<ReadResourceResult, RpcError> {
        let (variables, mime_type) = (Variables::new(), self.resource.mime_type.clone());
        (self.handler)(ResourceCall { request, variables, mime_type }).await.map_err(to_rpc_error)
    }
}

pub struct TemplateEntry {
    pub template: ResourceTemplate,
    pub completers: Completers,
    pub matcher: UriTemplate,
    handler: Reader,
}

impl TemplateEntry {
    pub fn new(definition: ResourceTemplateDefinition, handler: Reader) -> Result<Self> {
        let ResourceTemplateDefinition { template, completers } = definition;
        let invalid = |problem: String| invalid_resource(&template.uri_template, &problem);
        let matcher = UriTemplate::new(&template.uri_template).map_err(invalid)?;
        if template.name.trim().is_empty() {
            return Err(invalid("the name is empty".into()));
        }
        if let Some(unknown) = completers.arguments().find(|name| !matcher.has_variable(name)) {
            return Err(invalid(format!("no variable `{unknown}` to complete")));
        }
        Ok(Self { template, completers, matcher, handler })
    }

    pub async fn read(
        &self,
        request: Request,
        variables: Variables,
    ) -> Result<ReadResourceResult, RpcError> {
        let call = ResourceCall { request, variables, mime_type: self.template.mime_type.clone() };
        (self.handler)(call).await.map_err(to_rpc_error)
    }
}

pub fn invalid_resource(uri: &str, problem: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("resource {:?}: {problem}", excerpt(uri)))
}
