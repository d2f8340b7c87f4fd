//! Any split of an event stream gives the same events, and they are those of a plain reading.

#[path = "../../../fuzz/src/checks/events.rs"]
mod checks;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

fn line() -> impl Strategy<Value = Vec<u8>> {
    const STARTS: &[&str] = &[
        "",
        "",
        "data",
        "data:",
        "data: ",
        "data: {}",
        "\u{feff}data:",
        "event: endpoint",
        "event:",
        "id: ",
        "retry: 15",
        ":",
    ];
    let value = prop_oneof![
        3 => Just(Vec::new()),
        2 => super::text().prop_map(String::into_bytes),
        1 => vec(any::<u8>(), 0..4),
    ];
    (select(STARTS), value, select(&["\n", "\n", "\r\n", "\r", ""]))
        .prop_map(|(start, value, end)| [start.as_bytes(), &value, end.as_bytes()].concat())
}

proptest! {
    #![proptest_config(super::config(1000))]

    #[test]
    fn any_split_gives_the_same_events(knobs: [u8; 4], lines in vec(line(), 0..16)) {
        checks::check(&[knobs.to_vec(), lines.concat()].concat());
    }
}
