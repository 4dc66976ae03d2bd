//! Checks JSON against one of the project's JSON Schemas, with Debian's python3-jsonschema.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Ran;

/// It also takes a field that the schema does not describe for an error.
const CHECK: &str = r#"
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft202012Validator.check_schema(schema)
for part in [schema] + [p["items"] for p in schema["properties"].values() if "properties" in p.get("items", {})]:
    shared = [schema["$defs"][ref["$ref"].split("/")[-1]] for ref in part.get("allOf", [])]
    part["propertyNames"] = {"enum": [name for each in [part, *shared] for name in each["properties"]]}
for error in jsonschema.Draft202012Validator(schema).iter_errors(json.load(sys.stdin)):
    print(list(error.path), error.message[:200])
"#;

/// A line for each way in which `value` breaks the schema of that name.
pub fn breaches(name: &str, value: &Value) -> String {
    let schema = format!("{}/../docs/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", CHECK, &schema]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(value.to_string().as_bytes()).unwrap();
    Ran::from(python.wait_with_output().unwrap()).exits(0).stdout
}
