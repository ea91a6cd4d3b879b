//! The enums of `bridge_wire` that stand for WIT's own. A host gets only the number of a case.

use bridge_wire::lease::{EndReason, LeaseState};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, U32Deserializer};

fn cases_in_wit(name: &str) -> Vec<&'static str> {
    let wit = include_str!("../../wit/register.wit");
    let (_, rest) = wit.split_once(&format!("enum {name} {{")).unwrap();
    let lines = rest.lines().map(str::trim).take_while(|line| *line != "}");
    lines.filter(|line| !line.starts_with("//")).filter_map(|it| it.strip_suffix(',')).collect()
}

/// Serde numbers the cases in the order in which they are declared, as `as` does.
fn cases_of<T: Serialize + DeserializeOwned>() -> Vec<String> {
    let cases = (0..).map_while(|index| T::deserialize(U32Deserializer::<Error>::new(index)).ok());
    cases.map(|case| serde_json::json!(case).as_str().unwrap().into()).collect()
}

#[test]
fn an_enum_that_stands_for_one_of_wit_has_the_same_cases_in_the_same_order() {
    assert_eq!(cases_of::<LeaseState>(), cases_in_wit("lease-state"));
    assert_eq!(cases_of::<EndReason>(), cases_in_wit("end-reason"));
}
