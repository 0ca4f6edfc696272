use super::Template;
use crate::expr::{Headers, Subject};

const BODY: &str = r#"{"title": "a \"b\"", "ok": true, "nil": null, "items": [3, 1, 2],
    "big": 18446744073709551615, "low": -9007199254740993, "price": 1.5}"#;

fn render_on(source: &str, body: &str) -> Result<String, String> {
    let headers: Headers<'_> = &|each| each(b"x-id", b"7");
    Template::compile(source)?.render(&Subject::new("shop", headers, body.as_bytes()))
}

#[track_caller]
fn assert_fails(source: &str, reason: &str) {
    let error = render_on(source, BODY).expect_err(source);
    assert!(error.contains(reason), "{source}: {error}");
}

#[test]
fn the_meter_changes_no_result() {
    for (source, expected) in [
        ("{{ body.title | tojson }}", r#""a \"b\"""#),
        ("{{ body.big }} {{ body.low | tojson }}", "18446744073709551615 -9007199254740993"),
        ("{{ [body.ok, body.nil] }} {{ body.ok }}", "[true, null] true"),
        ("{{ {'a': source ~ headers['x-id'], 'b': type} }}", r#"{"a": "shop7", "b": ""}"#),
        ("{% for n in body.items if n > 1 %}{{ n }}{{ ',' if not loop.last }}{% endfor %}", "3,2"),
        ("{% for k, v in dict(a=1) | items %}{{ k }}{{ v }}{% else %}x{% endfor %}", "a1"),
        ("{% if body.gone %}a{% elif 0 < body.price < 2 %}b{% else %}c{% endif %}", "b"),
        (
            "{{ body.gone | default('d') }}{{ body.nil or 'e' }}{{ body.gone is defined }}",
            "defalse",
        ),
        ("{{ (body.items | sort(reverse=true))[1:] | join('-') }}", "2-1"),
        ("{% set x = '%.2f' | format(body.price * 2) %}{{ (' ' ~ x) | trim }}", "3.00"),
        (
            "{% for n in [[1], [2]] recursive %}{{ n if n is number else loop(n) }}{% endfor %}",
            "12",
        ),
    ] {
        assert_eq!(render_on(source, BODY).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_missing_field_fails_and_is_named() {
    for source in ["{{ body.gone }}", "{{ body.gone | tojson }}", "{{ {'a': [body.gone]} }}"] {
        assert_fails(source, "`body.gone` is undefined");
    }
    assert_fails("\n{{ body['gone'].x }}", "line 2");
}

#[test]
fn a_broken_body_fails_only_a_template_that_reads_it() {
    assert!(render_on("{{ body.a }}", "{").unwrap_err().contains("cannot be read"));
    assert_eq!(render_on("{{ source }}", "{").unwrap(), "shop");
}

#[test]
fn mistakes_are_found_when_it_is_compiled() {
    for (source, reason) in [
        ("{{ body.a ".into(), "syntax error"),
        ("{{ bdy }}".into(), "unknown variable `bdy`"),
        ("{{ body | tojsn }}".into(), "unknown filter `tojsn`"),
        ("{{ body is nice }}".into(), "unknown test `nice`"),
        ("{{ namespace() }}".into(), "unknown function"),
        ("{{ range(*body) }}".into(), "spread"),
        ("{% include 'other' %}".into(), "syntax error"),
        ("x".repeat(20_000), "bytes"),
        (format!("{{{{ key{} }}}}", "|e".repeat(5000)), "one tag"),
        (format!("{{{{ {}", "(".repeat(100)), "brackets"),
        ("{% if key %}".repeat(1000), "tags"),
    ] {
        let error = Template::compile(&source).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_deepest_templates_fit_the_stack() {
    let deepest = format!("{{{{ {}key{}{} }}}}", "(".repeat(16), "|e".repeat(180), ")".repeat(16));
    let nested = "{% if source %}".repeat(64) + &deepest + &"{% endif %}".repeat(64);
    assert_eq!(render_on(&nested, BODY).unwrap(), "");
    assert_fails(&"{% if key %}".repeat(128), "syntax error");
    let body = "[".repeat(127) + &"]".repeat(127);
    assert_eq!(render_on("{{ body }}", &body).unwrap(), body);
}

#[test]
fn work_memory_and_output_are_bounded() {
    let doubled = |step: &str| format!("{{% set a = [source] %}}{}", step.repeat(60));
    for source in [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into(),
        "{{ source * 20000000 }}".into(),
        "{{ ([source * 100000] * 100000) | tojson }}".into(),
        "{{ '%999999999s' | format(source) }}".into(),
        doubled("{% set a = a ~ a %}"),
        doubled("{% set a = [a, a] %}"),
        doubled("{% set a = dict(x=a, y=a) %}"),
        doubled("{% set a = a | zip(a) %}"),
    ] {
        assert_fails(&source, "too much work");
    }
    assert_fails("{{ body | tojson(999999999) }}", "too many arguments");
    assert_fails("{{ source * 300000 }}", "over 1048576 bytes");
}
