use crate::{SECRET, assert_leaves, assert_marks};

#[test]
fn code_stays() {
    assert_leaves([
        "connect(token=token)",
        "connect(password=password, api_key=self.api_key)",
        "max_tokens=100",
        "const INET_TOKEN: _kind_5 = 7;",
        "secret = MakeSpan(ssl->s3->read_secret, length);",
        r#"Self::SharedSecret => b"shared_secret","#,
        r#"hashes = {"Cloud::Gateway::ApiKey": "48205d4ffd7feba3"}"#,
        r#"password2 = forms.CharField(); token_value = "a1b2c3"; token = "Identifier""#,
        r#"print('ENTER PASSWORD ' + name + '!', f"Cookie: sid={sid}", "Cookie: a=" + b + "c")"#,
        "passwd => '$',",
        "from_str::<SpecialToken>(text_1).unwrap()",
        "Token: '#d8dee9',",
        "const CLIENT_SECRET: &str = \"APP_CLIENT_SECRET\";",
        "password = getpass()",
        r#"password = input("Your password"); token = os.getenv("API_TOKEN"); secret = toHexString"#,
        r#"names = ("DB_PASSWORD", "DB_HOST2"); PASSWORD=${PASSWORD:-$OTHER} ${TOKEN:-}"#,
        "class Login:\n    password: SecretStr\n    token: Identifier\n",
        r#"{"jsonwebtoken": "^9.0.2", "@octokit/auth-token": "~4.0.0-beta.1", "generate-password": "1.7.1"}"#,
        "--- PASS: TestSHA256With512Bits (0.01s)\nPASS: tests/test-1.sh",
        "password = args.password",
        "token = tokens[0]",
        "API_KEY=os.getenv(\"API_KEY\")",
        "const apiKey = process.env.API_KEY;",
        "let secret = base64::decode(input)?;",
        "struct Login { password: String, token: Option<Token>, secret: Base64String, key: [u8; 32] }",
        "def login(password: str, token: Optional[str] = None):",
        "  password: string\n",
        "if password == other { Token::Ident }",
        "input(\"Password: \") + \"!\"",
        "print(\"password=\", typed, \"ok\")",
        "fields = (\"password\", \"email\")",
        "headers = {\"Authorization\": f\"Bearer {token}\"}",
        "std::fs::read xs[::2] react@18.2.0 /v1/users/42 ts=1767225600",
        "if line == \"-----BEGIN PRIVATE KEY-----\" || line == \"-----END PRIVATE KEY-----\" {",
    ]);
}

#[test]
fn references_and_blanks_stay() {
    assert_leaves([
        "password: ${DB_PASSWORD}",
        "token: ${{ secrets.DEPLOY_TOKEN }}",
        "password: \"{{ vault_password }}\"",
        "PASSWORD=$DB_PASSWORD",
        "password: |\n  {{ vault_password }}\n",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}",
        "curl -b cookies.txt -H \"Cookie: sid=$SID\" host",
        "TOKEN=$(cat token.txt)",
        "PASSWORD=\nHOST=db",
        "API_KEY=<your key>",
        "API_KEY=your-api-key-here",
        "OPENAI_API_KEY=sk-...",
        "password: ********",
        "Authorization: Bearer $TOKEN",
        "Authorization: Bearer YOUR_TOKEN",
        "postgres://app:${DB_PASSWORD}@db/shop",
        "https://example.com/?token={token}",
    ]);
}

#[test]
fn prose_stays() {
    assert_leaves([
        "the password is weak",
        "Here is the secret: practice every day.",
        "My secret: patience.",
        "The key is consistency, and a token: nothing more.",
        "Authorization: required for every call",
        "Cookie: chocolate chip",
        "Pass the --password flag, or a Bearer token.",
        "a risk-assessment-for-the-whole-team and sk-learn-pipeline-example-v2",
    ]);
}

#[test]
fn ids_and_ordinary_urls_stay() {
    assert_leaves([
        "git@github.com:org/repo.git",
        "ssh://git@example.com/org/repo.git",
        "https://example.com/@scope/package?key=name&code=404&page_token=Cg9hYmMxMjM0NTY3OA",
        "idempotency_key=3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "checksum = \"5f2b8c1e9a4d4e6f8b7a1c2d3e4f5a6b5f2b8c1e9a4d4e6f8b7a1c2d3e4f5a6b\"",
        r#"{"ts":1767225600009,"token":"hello","key":"users/42","password":null,"eos_token":"<|end|>"}"#,
        r#"{"password":"Enter your password","errors":{"password":["is too short"]}}"#,
    ]);
}

#[test]
fn personal_data_stays_by_default() {
    let cases = [
        "PWD=/home/app",
        "http://localhost:8080/users/someone@example.com",
        "call +44 20 7946 0958 from 203.0.113.7 about GB82WEST12345698765432",
    ];
    assert_marks(SECRET, cases);
}

#[test]
fn digests_dates_and_times_stay() {
    assert_leaves([
        "12345678-1234-4234-8234-123456789012 and card 123e4567-e89b-12d3-a456-426614174000",
        r#""integrity": "sha512-q8/lib/4111111111111111+14155550100/etc/Zk9w==""#,
        "golang.org/x/text v0.3.7 h1:olpwvP2KacW1ZWvsR7uQhoyTYvKAupfQrRGBFM352Gk=",
        "call on 2026-01-15, 15.01.2026 or 01/15/2026 at 10:30:15",
        "phone bought 2026-01-15 10:30:15.123456 +0100, text of 2019-2024",
        "2026-01-15T10:30:15+01:00 20260115-103015",
        "ts=1767225600",
        "done 09:14:07 2026-03-21, again 09:04 21.03.2026 and 09:14:07,031 2026-03-21",
        r#"{"ts":1767225600009}"#,
        r#"{"card":"declined","ts":1767225600009,"message":"1767225600"}"#,
        "card declined ts=1767225600009",
        "card declined at 1767225600009",
    ]);
}
