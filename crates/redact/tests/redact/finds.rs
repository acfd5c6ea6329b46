use crate::{SECRET, URL_CREDENTIAL, assert_marks, drawn_from, github_key, private_key, random};

#[test]
fn providers_keys_go_whole() {
    let prefixes = [
        ("sk-", 48),
        ("sk-proj-", 120),
        ("sk-ant-api03-", 95),
        ("ghp_", 36),
        ("ghs_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("xoxb-1234-5678-", 24),
        ("sk_live_", 24),
        ("rk_test_", 99),
        ("whsec_", 32),
        ("AIza", 35),
        ("GOCSPX-", 28),
        ("ya29.", 80),
        ("hf_", 34),
        ("npm_", 36),
        ("pypi-AgE", 90),
        ("dckr_pat_", 27),
        ("gsk_", 52),
        ("hvs.", 90),
        ("lin_api_", 40),
        ("123456789:AA", 33),
    ];
    assert_marks(SECRET, prefixes.map(|(prefix, length)| format!("use «{prefix}{}». Thanks", random(length))));
    assert_marks(SECRET, [format!("claim «custody_claim_{}».", drawn_from("0123456789abcdef", 64))]);
    assert_marks(SECRET, [format!("id «AKIA{}», region", drawn_from("ABCDEFGH234567", 16))]);
}

#[test]
fn a_key_goes_whatever_stands_next_to_it() {
    let key = github_key();
    let around = ["鍵は«K»と«K»です", r"log: one\n«K»\ttwo", "q=a%20«K»", "\u{1b}[32m«K»\u{1b}[0m", "\0«K»\0", "`«K»`"];
    assert_marks(SECRET, around.map(|case| case.replace('K', &key)));
}

#[test]
fn signed_and_encrypted_jwts_go_whole() {
    let header = format!("eyJ{}", random(30));
    let part = random(43);
    assert_marks(
        SECRET,
        [format!("got «{header}.eyJ{part}.{part}». Next"), format!("«{header}..{part}.{part}.{part}»")],
    );
}

#[test]
fn private_keys_go_whole_even_when_cut_short() {
    assert_marks(SECRET, ["\n", "\r\n", r"\n", " ", "\n    "].map(|gap| format!("see «{}» ok", private_key(gap))));
    let cut = private_key("\n").lines().take(3).collect::<Vec<_>>().join("\n");
    let encrypted = private_key("\n").replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n", 1);
    assert_marks(SECRET, [format!("«{cut}»\nand then it stops"), format!("«{encrypted}»")]);
}

#[test]
fn headers_lose_their_credentials() {
    let cases = [
        "Authorization: Bearer «@@»\r\nAccept: */*",
        "curl -H 'authorization: Basic «dTpwdw==»' host",
        r#"curl -H "Proxy-Authorization: Token «@@»" host"#,
        r#"Authorization: Digest «username="u", response="@@"»"#,
        "Authorization: «@@»",
        r#"headers.set("Authorization", "Bearer «abc123»")"#,
        "X-Api-Key: «@@»",
        "Cookie: «theme=dark; sid=@@»\nHost: example.com",
        "Set-Cookie: «sid=@@; Path=/; Secure»",
        r#"Cookie: «sid="@@"; b=2»"#,
        "Cookie: «a=; pref={size:1}; ga=1$o2&x; sid=@@», then",
        "send Bearer «@@».",
    ];
    assert_marks(SECRET, cases.map(|case| case.replace("@@", &random(32))));
}

#[test]
fn values_of_credential_like_names_go() {
    let cases = [
        "DB_PASSWORD=«swordfish»\nDB_HOST=db",
        "export PGPASSWORD='«two words»'",
        "DB_PASS=«p(a)ss&w;rd!»",
        "AWS_SECRET_ACCESS_KEY=«@@/+x»",
        "aws_secret_access_key = «@@»",
        "MAPS_KEY=«@@»",
        "//registry.example.com/:_authToken=«@@»",
        "db:\n  password: «swordfish»\n  port: 5432",
        "client_secret: «@@» # rotate",
        "user: app, password: «hunter2», host: db",
        "**Password:** `«hunter2»`",
        r#"const apiKey = "«@@»";"#,
        r#"let password: &str = "«a \" b»";"#,
        "connect(user='app', password='«x@y:z 9!»')",
        r#"os.environ["API_TOKEN"] = "«@@»""#,
        "{ :password => '«hunter2»' }",
        "host=db password=«swordfish» dbname=app",
        "<password>«swordfish»</password>",
        r#"sent {"password":"«x y»"} and {\"token\":\"«@@»\"}"#,
        r"A=1\nTOKEN=«@@»\nB=2",
        "GITHUB_TOKEN=«abcdefghijkl»",
        r#"{"api_key":"«abcdEFGHijkl»","SecretString":"«a b»","password_confirmation":"«a b»"}"#,
        "DB_PASSWORD_PROD=«swordfish» API_KEY_2=«@@» password2=«hunter2»",
        "ENV DB_PASSWORD «swordfish»",
        "env:\n  - name: DB_PASSWORD\n    value: «swordfish»\n  - name: HOST\n    value: db",
        "db:\n  password: |-\n    «two words\n    and more»\n  port: 5432",
        r#"<add key="ApiKey" value="«@@»" />"#,
        "Your API key: «@@»",
        "my password is «hunter2».",
        "password=«hunter2»です",
        "env:\n  POSTGRES_PASSWORD: «mysecretpassword»\n  DB_PASSWORD: «SuperSecret»\npassword: «Swordfish»",
        "password = «djkALWVkVvklzTyR», api_key: «qWErtYuiOPasDfgH»",
        "const apiKey =\n  \"«@@»\"; API_KEY = (\n  '«@@»'\n)",
        r#"let api_key = String::from("«@@»"); password = SecretStr("«hunter2»"); token = decode("«@@»")"#,
        r#"const apiKey = process.env.API_KEY || "«@@»""#,
        r#"define("DB_PASSWORD", "«hunter2»")"#,
        "DB_PASSWORD=${DB_PASSWORD:-«swordfish»}",
        r#"{"db_password":{"sensitive":true,"value":"«two words»"},"host":{"value":"db"}}"#,
        r#"[{"password":"«<Yz1PGFQN3tos»"},{"password":"«$(32lnk31WS»"},{"password":"«Password 123»"}]"#,
        "client-key-data: «@@==»",
    ];
    assert_marks(SECRET, cases.map(|case| case.replace("@@", &random(32))));
}

#[test]
fn a_number_that_is_a_password_in_json_amid_text_becomes_a_string() {
    let redacted = custody_redact::redact(r#"data: {"password": 84629173,"token":123456}"#);
    assert_eq!(redacted.as_str(), format!(r#"data: {{"password": "{SECRET}","token":123456}}"#));
}

#[test]
fn command_lines_lose_their_passwords() {
    assert_marks(
        SECRET,
        [
            "tool --password=«swordfish» --verbose",
            "tool --api-key «abc123def» run",
            "tool --password '«two words»' run",
            "curl -s -u app:«hunter2» https://example.com",
            "mysql -u root -p«hunter2» shop",
            "sshpass -p '«hunter2»' ssh host",
            "curl -b '«sid=abc123; b=2»' https://example.com",
            "machine example.com login kim password «swordfish»",
            "CREATE USER app WITH PASSWORD '«two words»'; ALTER USER app IDENTIFIED BY '«swordfish»';",
            "aws configure set aws_secret_access_key «abc/123+def»",
            "redis-cli -h cache -a «hunter2» ping",
        ],
    );
}

#[test]
fn urls_and_connection_strings_lose_their_credentials() {
    let cases = [
        "postgres://«app:hunter2»@db:5432/shop",
        "DATABASE_URL=mysql://«app:p@ss:w0rd»@db/shop",
        "mongodb+srv://«app:pässword»@db.example.com/shop",
        "https://«app:it's,1»@example.com/",
        "amqp://«app:ab/c#d»@[::1]/",
        "https://«@@»@example.com/org/repo.git",
        "https://«app:%%»@example.com",
        "app:«hunter2»@tcp(db:3306)/shop",
        "jdbc:oracle:thin:app/«hunter2»@db:1521",
        "Server=db;User Id=app;Password=«swordfish»;Encrypt=true",
        "AccountName=files;AccountKey=«@@==»;EndpointSuffix=example.com",
        "jdbc:postgresql://db/shop?user=app&password=«swordfish»&ssl=true",
        "https://example.com/f?X-Amz-Expires=60&X-Amz-Signature=«@@»#top",
        "(https://example.com/f?sv=2024&sig=«@@%3D»).",
        "https://example.com/?key=«@@»&q=maps",
        "https://example.com/back#access_token=«@@»&state=1",
        "https://hooks.slack.com/services/«T01/B02/@@»",
    ];
    assert_marks(URL_CREDENTIAL, cases.map(|case| case.replace("@@", &random(32)).replace("%%", &github_key())));
}
