//! The cases in normal_forms.txt, and the limits.

use model::{Kind, Resource, Schema, Units};
use resreq::{Context, Submitter};

#[test]
fn each_case_gives_its_normal_form_or_its_fault() {
    let mut schema = Schema::default();
    let big = Resource { exclusive: true, ..Resource::new("big", Kind::Boolean) };
    for resource in [Resource::new("linux", Kind::Boolean), Resource::new("health", Kind::String), big] {
        schema.add(resource).unwrap();
    }
    for case in include_str!("normal_forms.txt").split("\n\n").filter(|case| !case.starts_with('#')) {
        let marked = |mark| case.lines().filter_map(move |line| line.strip_prefix(mark)).collect::<Vec<_>>();
        let texts: Vec<_> =
            case.lines().filter(|line| !["@", "=> ", "!! ", "?? "].iter().any(|mark| line.starts_with(mark))).collect();
        let context = Context {
            schema: matches!(marked("@")[..], ["tables" | "from"]).then_some(&schema),
            units: Units { memory: if marked("@") == ["GB"] { 1024.0 } else { 1.0 }, ..Units::default() },
            submitter: (marked("@") == ["from"])
                .then(|| Submitter { host_type: Some("X".into()), model: Some("M".into()) }),
        };
        let (diagnostics, expected) = match resreq::read_all(&texts, &context) {
            Ok((requirement, warnings)) => {
                assert_eq!([requirement.to_string()], marked("=> ")[..], "{case}");
                assert_eq!(resreq::read(&requirement.to_string(), &context).unwrap(), requirement, "{case}");
                (warnings, marked("?? "))
            }
            Err(error) => (vec![error], marked("!! ")),
        };
        let agrees = diagnostics.iter().zip(&expected).all(|(found, expected)| found.to_string().starts_with(expected));
        assert!(agrees && diagnostics.len() == expected.len(), "{case}\ngave {diagnostics:#?}");
    }
}

#[test]
fn a_million_nested_brackets_are_refused_with_a_short_message() {
    for (open, close) in [("(", ")"), ("!", ""), ("-", ""), ("{", "}")] {
        let text = format!("{}a{}", open.repeat(1_000_000), close.repeat(1_000_000));
        let error = resreq::read(&text, &Context::default()).unwrap_err();
        assert!(
            error.message.contains("nested more than 200 deep") && error.as_error().len() < 600,
            "{}",
            error.as_error()
        );
    }
}

#[test]
fn a_long_list_loses_its_repeats_and_keeps_its_order() {
    let terms =
        |count: usize| (0..count).map(|host| format!("hname != h{}", host % 5000)).collect::<Vec<_>>().join(" && ");
    let normal = resreq::read(&format!("mem > 1 && {} && mem > 2", terms(6000)), &Context::default()).unwrap();
    assert_eq!(normal.to_string(), format!("select[{} && mem > 2]", terms(5000)));
}

#[test]
fn every_prefix_of_a_case_is_read_or_refused_without_a_panic() {
    for line in include_str!("normal_forms.txt").lines().chain(["é == 'ü' \u{1b} && 𝄞"]) {
        for (end, _) in line.char_indices() {
            match resreq::read(&line[..end], &Context::default()) {
                Ok(requirement) => assert_eq!(
                    resreq::read(&requirement.to_string(), &Context::default()).unwrap().to_string(),
                    requirement.to_string()
                ),
                Err(error) => assert!(error.as_error().starts_with("error: ") && error.column <= end + 1),
            }
        }
    }
}
