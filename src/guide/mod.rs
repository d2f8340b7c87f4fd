//! The manual. Some of its pages are those of the modules that they describe.
//!
//! 1. [Connecting][connecting]
//! 2. [Calling tools][calls]
//! 3. [Handling errors][errors]
//! 4. [Answering input requests][input]
//! 5. [Logging in][login]
//! 6. [Using many servers][hub]
//! 7. [Giving tools to a model][models]
//! 8. [Testing your code][testing]
//! 9. [Writing a server][server]
//! 10. [Extending the client][extending]
//!
//! The other modules below, and [hosts' config files][hosts], are the reference.
//!
#![doc = include_str!("links.md")]

// A page ends with link definitions that work in the repository. The first definition of a label
// wins, so `links.md` goes before each page and points the same labels at these modules.
macro_rules! pages {
    ($($(#[$condition:meta])* $folder:ident/$page:ident)*) => {$(
        $(#[$condition])*
        #[doc = include_str!("links.md")]
        #[doc = include_str!(
            concat!("../../docs/", stringify!($folder), "/", stringify!($page), ".md")
        )]
        pub mod $page {}
    )*};
}

pages! {
    guide/calls
    guide/errors
    guide/input
    #[cfg(all(feature = "record", feature = "server"))]
    guide/testing
    reference/authorization
    reference/formats
    reference/migrating
    reference/providers
    reference/reliability
    #[cfg(all(feature = "hub", feature = "server"))]
    reference/serving
    reference/specification
}

/// Compiles the code of the pages that are only in the repository.
#[cfg(all(doctest, feature = "hub", feature = "oauth", feature = "server"))]
mod repository {
    macro_rules! compile {
        ($($name:ident $path:literal)*) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*};
    }

    compile! {
        readme "README.md"
        architecture "docs/architecture.md"
        cli "docs/cli.md"
        gateway "docs/gateway.md"
        how_we_test "docs/how-we-test.md"
        performance "docs/performance.md"
        tracing "docs/tracing.md"
        wasm "docs/wasm.md"
    }
}
