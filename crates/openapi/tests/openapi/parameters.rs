use custody_openapi::OmitCode;
use percent_encoding::percent_decode_str;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::fixture::*;

fn samples() -> [Value; 3] {
    [json!("a b"), json!([1, "x,y"]), json!({ "r": 1, "g": true })]
}

#[test]
fn path_styles() {
    for (style, explode, expected) in [
        ("simple", false, ["a%20b", "1,x%2Cy", "r,1,g,true"]),
        ("simple", true, ["a%20b", "1,x%2Cy", "r=1,g=true"]),
        ("label", false, [".a%20b", ".1,x%2Cy", ".r,1,g,true"]),
        ("label", true, [".a%20b", ".1.x%2Cy", ".r=1.g=true"]),
        ("matrix", false, [";id=a%20b", ";id=1,x%2Cy", ";id=r,1,g,true"]),
        ("matrix", true, [";id=a%20b", ";id=1;id=x%2Cy", ";r=1;g=true"]),
    ] {
        let document = with_parameter(json!({ "name": "id", "in": "path", "style": style, "explode": explode }));
        let paths = samples().map(|value| call(&document, json!({ "id": value })).unwrap().path);
        assert_eq!(paths, expected.map(|segment| format!("/things/{segment}")));
    }
}

#[test]
fn query_styles() {
    for (style, explode, expected) in [
        ("form", true, ["id=a%20b", "id=1&id=x%2Cy", "r=1&g=true"]),
        ("form", false, ["id=a%20b", "id=1,x%2Cy", "id=r,1,g,true"]),
        ("spaceDelimited", false, ["id=a%20b", "id=1%20x%2Cy", "id=r%201%20g%20true"]),
        ("pipeDelimited", false, ["id=a%20b", "id=1%7Cx%2Cy", "id=r%7C1%7Cg%7Ctrue"]),
        ("deepObject", true, ["id=a%20b", "id%5B0%5D=1&id%5B1%5D=x%2Cy", "id%5Br%5D=1&id%5Bg%5D=true"]),
    ] {
        let document = with_parameter(json!({ "name": "id", "in": "query", "style": style, "explode": explode }));
        assert_eq!(samples().map(|value| call(&document, json!({ "id": value })).unwrap().query.to_string()), expected);
    }
}

#[test]
fn collection_formats_content_and_reserved_characters() {
    for (format, expected) in
        [("csv", "1,2"), ("ssv", "1%202"), ("tsv", "1%092"), ("pipes", "1%7C2"), ("multi", "1&id=2")]
    {
        let document = swagger(json!([{ "name": "id", "in": "query", "type": "array", "collectionFormat": format }]));
        assert_eq!(*call(&document, json!({ "id": [1, 2.0] })).unwrap().query, format!("id={expected}"));
    }
    let document = with_parameter(json!({ "name": "id", "in": "query", "content": { "application/json": {} } }));
    assert_eq!(*call(&document, json!({ "id": { "a": 1 } })).unwrap().query, "id=%7B%22a%22%3A1%7D");
    let document = with_parameter(json!({ "name": "id", "in": "query", "allowReserved": true }));
    assert_eq!(*call(&document, json!({ "id": "a/b&c#d" })).unwrap().query, "id=a/b%26c%23d");
}

#[test]
fn a_path_argument_stays_one_segment() {
    let document = with_parameter(json!({ "name": "id", "in": "path" }));
    assert_eq!(call(&document, json!({ "id": "a/b?c" })).unwrap().path, "/things/a%2Fb%3Fc");
    for id in
        [json!(""), json!("."), json!(".."), json!("a/../b"), json!("%2e%2E"), json!("..;x"), json!([]), json!([".."])]
    {
        assert!(call(&document, json!({ "id": id })).is_err(), "{id}");
    }
    let label = with_parameter(json!({ "name": "id", "in": "path", "style": "label" }));
    assert!(call(&label, json!({ "id": "" })).is_err());
}

#[test]
fn any_accepted_text_comes_back_from_its_own_place() {
    let parameters =
        json!([{ "name": "id", "in": "path" }, { "name": "q", "in": "query" }, { "name": "c", "in": "cookie" }]);
    let document = parse(&posting("/things/{id}", json!({ "parameters": parameters })));
    let letters: Vec<_> = "a./\\?#&=%2e;+ \r\n\0é".chars().collect();
    let mut random = StdRng::seed_from_u64(1);
    let mut accepted = 0;
    for _ in 0..2000 {
        let text: String =
            (0..random.random_range(1..7)).map(|_| letters[random.random_range(0..letters.len())]).collect();
        let Ok(request) = call(&document, json!({ "id": text, "q": text, "c": text })) else { continue };
        accepted += 1;
        for sent in [&request.path["/things/".len()..], &request.query[2..], &header(&request, "cookie").unwrap()[2..]]
        {
            assert!(sent.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"%.".contains(&byte)), "{sent}");
            assert_eq!(percent_decode_str(sent).decode_utf8().unwrap(), text);
        }
    }
    assert!(accepted > 1500, "{accepted}");
}

#[test]
fn a_template_cannot_leave_the_base_path() {
    for path in
        ["/../admin", "/a/%2e%2e/b", "/a/..%2Fb", "//other.example/", "@other.example/", "/a\\b", "/a\r\nb", "/{a"]
    {
        assert_eq!(omission(&parse(&posting(path, json!({})))).0, OmitCode::Invalid, "{path}");
    }
    let request = call(&parse(&posting("/a b/100%/?comp=list#variant", json!({}))), json!({})).unwrap();
    assert_eq!((&*request.path, request.query.as_str()), ("/a%20b/100%25/", "comp=list"));
}

#[test]
fn a_line_break_cannot_add_a_header() {
    let document = with_parameter(json!({ "name": "X-Note", "in": "header" }));
    assert_eq!(header(&call(&document, json!({ "X-Note": ["a", "b"] })).unwrap(), "x-note"), Some("a,b"));
    for note in [json!("a\r\nHost: b"), json!(["a\n"]), json!({ "a\0": 1 })] {
        assert!(call(&document, json!({ "X-Note": note })).is_err());
    }
    assert_eq!(omission(&with_parameter(json!({ "name": "a\r\nb", "in": "header" }))).0, OmitCode::Invalid);
}

#[test]
fn a_model_cannot_set_the_headers_that_steer_a_request() {
    let names = "Host Content-Length Transfer-Encoding Connection Authorization Cookie Accept-Encoding Range \
                 Proxy-Authorization X-HTTP-Method-Override X_Method_Override";
    for name in names.split_whitespace() {
        let document = with_parameter(json!({ "name": name, "in": "header" }));
        assert_eq!(schema(&document)["properties"], json!({}));
        assert!(call(&document, json!({ name: "x" })).is_err());
    }
    let required = with_parameter(json!({ "name": "Range", "in": "header", "required": true }));
    assert_eq!(omission(&required).0, OmitCode::Unsupported);
}

#[test]
fn an_exploded_object_cannot_pass_for_another_parameter() {
    let parameters = json!([{ "name": "filter", "in": "query" }, { "name": "limit", "in": "query" }]);
    let document = parse(&posting("/things", json!({ "parameters": parameters })));
    assert!(call(&document, json!({ "filter": { "colour": "red" } })).is_ok());
    for key in ["limit", "_method", "access_token"] {
        assert!(call(&document, json!({ "filter": { key: "x" } })).is_err(), "{key}");
    }
}

#[test]
fn parameters_with_one_name_get_their_place_as_a_prefix() {
    let parameters = json!([{ "name": "id", "in": "path" }, { "name": "id", "in": "query" }]);
    let document = parse(&posting("/{id}", json!({ "parameters": parameters })));
    let request = call(&document, json!({ "path_id": 1, "query_id": 2 })).unwrap();
    assert_eq!((&*request.path, request.query.as_str()), ("/1", "id=2"));
}

#[test]
fn allow_reserved_keeps_escapes_and_checks_what_they_spell() {
    let query = with_parameter(json!({ "name": "id", "in": "query", "allowReserved": true }));
    let encoding = json!({ "encoding": { "id": { "allowReserved": true } } });
    let form = with_content("application/x-www-form-urlencoded", encoding);
    for (given, sent) in
        [("a%2Fb%2f", "id=a%2Fb%2f"), ("%26x=1&y=%", "id=%26x=1%26y=%25"), ("%2%zz#", "id=%252%25zz%23")]
    {
        assert_eq!(*call(&query, json!({ "id": given })).unwrap().query, sent);
        assert_eq!(body(&call(&form, json!({ "body": { "id": given } })).unwrap()), sent);
    }
    for hidden in ["%5BREDACTED:key]", "https:%2F%2Fme:hush%40a.example"] {
        assert!(call(&query, json!({ "id": hidden })).is_err(), "{hidden}");
        assert!(call(&form, json!({ "body": { "id": [hidden] } })).is_err(), "{hidden}");
    }
    let plain = with_parameter(json!({ "name": "id", "in": "query" }));
    assert_eq!(*call(&plain, json!({ "id": "%2F" })).unwrap().query, "id=%252F");
}
