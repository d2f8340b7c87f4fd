//! `wasm-bindgen --target web --remove-name-section --out-dir FOLDER INPUT`, without the test runner
//! and the HTTP client that make `wasm-bindgen-cli` slow to build.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, folder] = arguments.as_slice() else {
        return Err("usage: bindgen INPUT FOLDER".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.web(true)?.omit_default_module_path(false).remove_name_section(true);
    Ok(bindgen.input_path(input).generate(folder)?)
}
