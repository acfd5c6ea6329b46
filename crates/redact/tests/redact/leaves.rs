use crate::{SECRET, assert_marks};

#[test]
fn code_stays() {
    assert_marks(
        SECRET,
        [
            "connect(token=token)",
            "connect(password=password, api_key=self.api_key)",
            "max_tokens=100",
            "from_str::<SpecialToken>(text_1).unwrap()",
            "Token: '#d8dee9',",
            "const CLIENT_SECRET: &str = \"APP_CLIENT_SECRET\";",
            "password = getpass()",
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
        ],
    );
}

#[test]
fn references_and_blanks_stay() {
    assert_marks(
        SECRET,
        [
            "password: ${DB_PASSWORD}",
            "token: ${{ secrets.DEPLOY_TOKEN }}",
            "password: \"{{ vault_password }}\"",
            "PASSWORD=$DB_PASSWORD",
            "TOKEN=$(cat token.txt)",
            "PASSWORD=\nHOST=db",
            "PWD=/home/app",
            "API_KEY=<your key>",
            "API_KEY=your-api-key-here",
            "OPENAI_API_KEY=sk-...",
            "password: ********",
            "Authorization: Bearer $TOKEN",
            "Authorization: Bearer YOUR_TOKEN",
            "postgres://app:${DB_PASSWORD}@db/shop",
            "https://example.com/?token={token}",
        ],
    );
}

#[test]
fn prose_stays() {
    assert_marks(
        SECRET,
        [
            "the password is weak",
            "Here is the secret: practice every day.",
            "My secret: patience.",
            "The key is consistency, and a token: nothing more.",
            "Authorization: required for every call",
            "Cookie: chocolate chip",
            "Pass the --password flag, or a Bearer token.",
            "a risk-assessment-for-the-whole-team and sk-learn-pipeline-example-v2",
        ],
    );
}

#[test]
fn ids_and_ordinary_urls_stay() {
    assert_marks(
        SECRET,
        [
            "git@github.com:org/repo.git",
            "ssh://git@example.com/org/repo.git",
            "http://localhost:8080/users/someone@example.com",
            "https://example.com/@scope/package?key=name&code=404&page_token=Cg9hYmMxMjM0NTY3OA",
            "idempotency_key=3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b",
            "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
            "checksum = \"5f2b8c1e9a4d4e6f8b7a1c2d3e4f5a6b5f2b8c1e9a4d4e6f8b7a1c2d3e4f5a6b\"",
            r#"{"ts":1767225600009,"token":"hello","key":"users/42","password":null,"eos_token":"<|end|>"}"#,
            r#"{"password":"Enter your password","errors":{"password":["is too short"]}}"#,
        ],
    );
}
