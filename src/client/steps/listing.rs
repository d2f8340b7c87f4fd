//! Follows the pages of a listing, and feeds the index of tools.

use std::collections::HashSet;

use futures::future::{BoxFuture, FutureExt};

use super::cached;
use crate::client::scope::Scope;
use crate::client::tool_index::mirrors_of;
use crate::connection::{Link, LinkId, Request, StaleCursor};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::json::lenient::Lenient;
use crate::protocol::{
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListTasksResult,
    ListToolsResult, Prompt, Resource, ResourceTemplate, RpcError, Task, Tool, method,
};
use crate::runtime::Instant;
use crate::wire::Response;

pub(in crate::client) trait Page: Lenient + Send + 'static {
    type Item: Send;
    const METHOD: &'static str;

    fn parts(&mut self) -> (&mut Vec<Self::Item>, &mut Option<String>);

    /// The items, if they are tools.
    fn tools(&mut self) -> Option<&mut Vec<Tool>> {
        None
    }
}

macro_rules! page_of {
    ($page:ty, $method:ident, $items:ident: $item:ty $(, $tools:item)?) => {
        impl Page for $page {
            type Item = $item;
            const METHOD: &'static str = method::$method;

            fn parts(&mut self) -> (&mut Vec<$item>, &mut Option<String>) {
                (&mut self.$items, &mut self.next_cursor)
            }

            $($tools)?
        }
    };
}

page_of!(ListToolsResult, LIST_TOOLS, tools: Tool, fn tools(&mut self) -> Option<&mut Vec<Tool>> { Some(&mut self.tools) });
page_of!(ListPromptsResult, LIST_PROMPTS, prompts: Prompt);
page_of!(ListResourcesResult, LIST_RESOURCES, resources: Resource);
page_of!(ListResourceTemplatesResult, LIST_RESOURCE_TEMPLATES, resource_templates: ResourceTemplate);
page_of!(ListTasksResult, LIST_TASKS, tasks: Task);

/// A page's items, and the cursor of the next page.
pub(in crate::client) type Batch<T> = (Vec<T>, Option<Cursor>);

/// A cursor is good only on the connection that gave it.
pub(in crate::client) struct Cursor {
    text: String,
    link: LinkId,
}

impl From<String> for Cursor {
    /// Of the caller's own cursor, nothing says where it came from.
    fn from(text: String) -> Self {
        Self { text, link: 0 }
    }
}

/// Gets the pages of one listing.
#[derive(Clone, Copy)]
pub(in crate::client) struct Pager<'a> {
    pub scope: &'a Scope,
    /// Sends the request for a page. With `true`, it bypasses the cache.
    pub fetch: for<'s> fn(&'s Scope, Request, bool) -> BoxFuture<'s, Result<Response>>,
    /// Whether an interceptor may have changed the pages, which then do not feed the index.
    pub is_intercepted: bool,
}

impl Pager<'_> {
    pub async fn page<P: Page>(self, cursor: Option<Cursor>, fresh: bool) -> Result<P> {
        let request =
            cursor.iter().fold(Request::new(P::METHOD), |r, it| r.with("cursor", &it.text));
        self.scope.call.stay_on_link(cursor.map(|cursor| cursor.link));
        let response = (self.fetch)(self.scope, request, fresh).await;
        self.scope.call.leave_link();
        let mut page: P = response?.lenient()?;
        if let Some(link) = self.scope.connection().last_link() {
            page.parts().1.take_if(|cursor| !link.era.continues(cursor));
            if let Some(tools) = page.tools() {
                admit_tools(self.scope, &link, tools, !self.is_intercepted);
            }
        }
        Ok(page)
    }

    pub async fn batch<P: Page>(
        self,
        cursor: Option<Cursor>,
        fresh: bool,
    ) -> Result<Batch<P::Item>> {
        let mut page = self.page::<P>(cursor, fresh).await?;
        let (items, next) = page.parts();
        let link = self.scope.call.last_link();
        Ok((std::mem::take(items), next.take().map(|text| Cursor { text, link })))
    }

    /// Follows every page, and starts again, once, if a cursor has gone stale.
    pub async fn all<P: Page>(self, mut fresh: bool) -> Result<Vec<P::Item>> {
        let limit = self.scope.connection().settings().max_pages;
        let (mut all, mut cursor, mut seen) = (Vec::new(), None, SeenCursors::new(limit));
        let mut restarted = false;
        loop {
            let page = self.batch::<P>(cursor.take(), fresh).await;
            let healed = page.as_ref().is_err_and(|error| error.detail::<StaleCursor>().is_some());
            let was_stale = page.as_ref().is_err_and(|error| self.forget_if_refused::<P>(error));
            if !restarted && (healed || was_stale && !fresh) {
                (all, seen, fresh, restarted) = (Vec::new(), SeenCursors::new(limit), true, true);
                continue;
            }
            let (mut items, next) = page?;
            if all.is_empty() {
                all = items
            } else {
                all.append(&mut items)
            }
            match next {
                Some(next) => cursor = Some(seen.follow(next)?),
                None => return Ok(all),
            }
        }
    }

    pub async fn all_tools(self, fresh: bool) -> Result<Vec<Tool>> {
        let index = &self.scope.core.tools;
        let changes = index.changes();
        let tools = self.all::<ListToolsResult>(fresh).await?;
        if !self.is_intercepted {
            // With credentials of its own, a call may see only some of the tools.
            index.listed(changes, self.scope.identity().map(|_| tools.as_slice()));
        }
        Ok(tools)
    }

    /// A cached page may point to one that is no more. Returns whether there were any.
    pub fn forget_if_refused<P: Page>(self, error: &Error) -> bool {
        error.has_code(RpcError::INVALID_PARAMS) && self.scope.core.cache.forget(P::METHOD)
    }
}

/// Takes out the tools that a client must reject, and with `index` notes the others.
fn admit_tools(scope: &Scope, link: &Link, tools: &mut Vec<Tool>, index: bool) {
    let mirrored = link.era.mirrors_arguments(scope.connection().transport().properties());
    let validates = scope.connection().settings().validate_output;
    tools.retain(|tool| {
        let Some(mirrors) = (if mirrored { mirrors_of(tool) } else { Some(Vec::new()) }) else {
            return false;
        };
        if index {
            scope.core.tools.note(tool, mirrors, validates, !link.version.is_modern());
        }
        true
    });
}

pub(super) fn index_page(scope: &Scope, response: &Response) {
    if let (Some(link), Ok(mut page)) =
        (scope.connection().last_link(), response.lenient::<ListToolsResult>())
    {
        admit_tools(scope, &link, &mut page.tools, true);
    }
}

/// Lists the tools for the index. Calls that wait meanwhile share the outcome, and its one limit.
pub(super) async fn refresh_index(scope: &Scope, fresh: bool) -> Result<()> {
    let asked = Instant::now();
    let mut last = scope.core.tools.last_listing.lock().await;
    match &*last {
        _ if !fresh && scope.core.tools.is_current() => return Ok(()),
        Some((ended, outcome)) if *ended > asked && (!fresh || outcome.is_err()) => {
            return outcome.clone();
        }
        _ => {}
    }
    let fetch: for<'s> fn(&'s Scope, _, _) -> BoxFuture<'s, _> =
        |scope, request, fresh| cached::send(scope, request, fresh).boxed();
    let listing = Pager { scope, fetch, is_intercepted: false }.all_tools(fresh);
    let outcome = scope.connection().bounded(&scope.call, listing).await;
    let outcome = outcome.map(drop).map_err(|error| error.during(method::LIST_TOOLS));
    *last = Some((Instant::now(), outcome.clone()));
    outcome
}

pub(in crate::client) struct SeenCursors {
    seen: HashSet<String>,
    limit: usize,
}

impl SeenCursors {
    pub fn new(limit: usize) -> Self {
        Self { seen: HashSet::new(), limit }
    }

    pub fn follow(&mut self, cursor: Cursor) -> Result<Cursor> {
        if !self.seen.insert(cursor.text.clone()) {
            let message = "the server repeated a cursor, so the listing would never end";
            Err(Error::new(ErrorKind::InvalidResponse, message))
        } else if self.seen.len() >= self.limit {
            let message = format!("the listing has over {} pages (max_pages)", self.limit);
            Err(Error::new(ErrorKind::Limit, message))
        } else {
            Ok(cursor)
        }
    }
}
