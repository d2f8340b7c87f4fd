//! Buffers for large messages, whose memory goes back to the system when they are freed.
//!
//! glibc keeps freed blocks of up to 32 MiB in a heap for each thread, so a server's large messages
//! could take `max_buffered_bytes` once per thread. A larger block is mapped instead: only the pages
//! that are written take memory, and none is kept.

/// Mapping a smaller message would cost too much time.
pub const LARGE_MESSAGE: usize = 2 << 20;

const CAPACITY: usize = if cfg!(target_env = "gnu") { 33 << 20 } else { 0 };

/// Gives `buffer` the capacity that has it mapped. If there is no address space for that, the
/// buffer grows as any other does.
pub fn reserve(buffer: &mut Vec<u8>) {
    let _ = buffer.try_reserve(CAPACITY.saturating_sub(buffer.len()));
}
