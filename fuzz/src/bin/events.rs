#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcp_dial_fuzz::checks::events::check(input));
