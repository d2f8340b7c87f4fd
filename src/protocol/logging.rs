use super::{ExactObject, RawJson, json};

open_enum! {
    /// The severity of a log message, from least to most severe.
    LoggingLevel {
        /// Detail for developers.
        Debug = "debug",
        /// Ordinary operation.
        Info = "info",
        /// Ordinary, but worth noting.
        Notice = "notice",
        /// Something may be wrong.
        Warning = "warning",
        /// An operation failed.
        Error = "error",
        /// A component failed.
        Critical = "critical",
        /// Someone must act at once.
        Alert = "alert",
        /// Nothing works.
        Emergency = "emergency",
    }
}

object! {
    /// A line of a server's log.
    LogMessage {
        /// How severe it is.
        level: LoggingLevel,
        /// The message: a string, or any other JSON.
        #[serde(default, deserialize_with = "json::kept")]
        data: RawJson,
    } optional {
        /// The part of the server that wrote it.
        logger: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}
