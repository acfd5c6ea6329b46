use custody_redact::{Kind, Policy};

use crate::{assert_finds, assert_leaves};

#[test]
fn a_path_goes_and_the_words_after_it_stay() {
    assert_finds(
        Kind::Path,
        [
            "see «/home/kim/app/main.rs» and then fix the test",
            "scp a.txt deploy@example.com:«/home/kim/a.txt»",
            "It is in «/var/log/app». Look",
            "at run («/srv/app/[id]/page.js»:12:5)",
            "PATH=«/usr/local/bin»:«/opt/tool/bin» cc -I«/usr/include»",
            "«/home/kim/書類/main.rs»を見て",
            "«/lustre/kim/run.sh» file://«/home/kim/a.txt»",
            r"cd «/Users/kim/My\ Files» && ls «/Users/kim/Library/Application Support/App» now",
            r"open «C:\Users\kim\notes.txt» and «d:/work/app», then «C:\temp»",
            r"run «C:\Program Files (x86)\App\app.exe» now",
            r#"let path = "«C:\\Users\\kim»\n";"#,
            r"copy «\\files\team\plan.docx» here",
            r#"got "«\\\\files\\team»" back"#,
        ],
    );
}

#[test]
fn a_quoted_path_goes_with_its_spaces() {
    assert_finds(
        Kind::Path,
        [
            r#"open "«/home/kim/my notes/tax return.pdf»" and '«/home/kim/old files»' now"#,
            r#"open "«C:\Users\Kim Lee\My Documents»" or `«\\files\Team Share\a b.txt»`"#,
            r#"{"path":"«/Users/kim/Kim's notes/plan (2).md»","other":"«C:\\Users\\Kim Lee»"}"#,
            r#"{"error":"«/home/kim/a.rs» is missing","next":"«/tmp/build» was not found"}"#,
            r#"sh -c "«/usr/bin/python» run.py" "«/opt/tool/run» --fast""#,
        ],
    );
}

#[test]
fn routes_relative_paths_and_code_stay() {
    assert_leaves([
        "/v1/users/42 /api/spec.json /users/42 GET /home/feed",
        "https://example.com/home/kim/a.txt [guide](/guide/start.md)",
        "src/lib/a.rs ./etc/app.toml ../home/kim ~/bin/tool ${HOME}/lib/a $ROOT/usr/lib",
        "and/or 1/2 a / b // comment /* note */ </div> /help",
        "#!/usr/bin/env python\nrun 2>/dev/null",
        r#"/ab/.test(text) base + "/sql/lex.h""#,
        r#"print("Plan B:\nwait", "%s:\t", "\\d\\w", "\\exp\\left")"#,
    ]);
}

#[test]
fn a_path_under_a_root_becomes_relative() {
    let roots = ["/home/kim/app/", "/home/kim/app/vendor", "/Users/kim/My App", r"C:\work\app", r"\\files\team"];
    let policy = Policy::all_kinds().with_roots(roots).unwrap();
    let cases = [
        ("see /home/kim/app/src/main.rs:12 and fix it", "see src/main.rs:12 and fix it"),
        ("cd /home/kim/app. Or /home/kim/app/", "cd .. Or ."),
        ("/home/kim/app/vendor/a.rs file:///home/kim/app//b.rs", "a.rs b.rs"),
        ("/home/kim/app/書類/old/a.md", "書類/old/a.md"),
        ("in /Users/kim/My App/a.rs now", "in a.rs now"),
        (r"c:/Work/App/a.rs C:\work\app\src\b.rs \\files\team\c.rs", r"a.rs src\b.rs c.rs"),
        (r#"{"file":"C:\\work\\app\\my notes\\a.rs"}"#, r#"{"file":"my notes\\a.rs"}"#),
        (r#"{"a.rs":1,"/home/kim/app/a.rs":2}"#, r#"{"a.rs":1,"a.rs#2":2}"#),
        ("/home/kim/app/mail/kim@example.com", "mail/[REDACTED:email]"),
        ("/home/kim/application/a.rs /home/kim/app/src/../../.ssh/id", "[REDACTED:path] [REDACTED:path]"),
        (r#""/home/kim/app two/a.rs" /home/kim/app.bak"#, r#""[REDACTED:path]" [REDACTED:path]"#),
    ];
    for (text, expected) in cases {
        assert_eq!(policy.redact(text).as_str(), expected);
    }
    assert_eq!(policy.redact("/home/kim/app/a.rs").findings(), []);
    assert_eq!(policy.with_personal([]).redact("/home/kim/app/a.rs").as_str(), "/home/kim/app/a.rs");
}
