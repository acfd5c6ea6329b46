//! Passwords as people type them.

use custody_redact::{Filter, Policy, redact};

use crate::{ALPHANUMERIC, SECRET, assert_leaves, assert_marks, drawn_from};

/// Passwords of the sorts that people choose and that managers generate.
const PASSWORDS: [&str; 5] = ["zK4vb8Rw2n", "marzipan77", "Otter2031!", "gl@ss-Heron", "r7(Wd#q2]Lx"];

const LAYOUTS: &[&str] = &[
    "Password:\u{a0}@@",
    "password\u{202f}:\u{2009}@@ and the host is db",
    "Password:\u{3000}\u{200b}@@",
    "DB_PASSWORD=“@@”",
    "password: ‘@@’",
    "Password: «\u{a0}@@\u{a0}»",
    "Passwort: „@@“",
    "password＝@@",
    "Password：@@",
    "Password:\n@@",
    "Password:\r\n\r\n    @@\r\nThanks",
    "Here is the password:\n\n```text\n@@\n```",
    "Username\nkim\nPassword\n@@\n",
    "## Password\n\n`@@`",
    "my password is\n@@",
    "**Password**\u{a0}**@@**",
    "- Password - @@",
    "Password — @@",
    "password -> @@",
    "pw: @@",
    "<b>Password:</b> @@<br>",
    "<tr><td>Password</td><td>@@</td></tr>",
    "| Password | @@ |",
    "|**password**|`@@`|rotated|",
    "host\tdb\npassword\t@@\nport\t5432",
    "| User | Password | Role |\n|:--|:-:|--|\n| kim | @@ | admin |\n| lee | `@@` |\n\nDone",
    "user\tDB password\tnote\nkim\t@@\t\nlee\t@@\tnew\n",
    " login | password\n-------+---------\n kim   | @@\n(1 row)",
    "+------+----------+\n| user | password |\n+------+----------+\n| kim  | @@ |\n+------+----------+",
    "name,username,password\n\"Shop, EU\",kim,@@\n",
    "Benutzer;Passwort\nkim;@@",
    "site,password,note\na,@@,\"one, two\n\nthree\"\nb,@@,\n",
    "<tr>\n  <th>Password</th>\n  <td class=\"v\"><code>@@</code></td>\n</tr>",
    "<dt>Password</dt>\n<dd>@@</dd>",
    "Q: And the password?\nAnswer: @@",
    "Login: kim.lee / @@",
    "creds: root / @@, thanks",
    "Password: ||@@||",
    "pswd: @@",
    "Psw:\n@@",
    "P/W: @@",
];

const SENTENCES: &[&str] = &[
    "my password is @@, please keep it",
    "The Wi-Fi password is now @@.",
    "the password for the reporting database was @@",
    "The password to Server01 is @@",
    "password for root: @@",
    "Password (staging): @@",
    "I changed my password to @@ yesterday",
    "the password has been set to \"@@\"",
    "log in as kim with password @@ and look",
    "@@ is my password",
    "the root password's @@",
    "the password (do not share it) is... @@",
    "the password I use for mail is @@",
    "TOKEN：@@",
    "Use @@ as the admin password.",
    "my API key is @@",
    "Das Datenbankpasswort lautet @@",
    "Ich habe das Kennwort auf @@ geändert",
    "Mon mot de passe est @@.",
    "Mot de passe\u{a0}: @@",
    "la contraseña del servidor es @@",
    "CONTRASEÑA: @@",
    "A senha é @@",
    "la password è @@",
    "Het wachtwoord is @@",
    "Moje hasło to @@",
    "Lösenordet är @@",
    "Salasanani on @@",
    "Şifrem @@",
    "Mật khẩu là @@",
    "Ο κωδικός πρόσβασης είναι @@",
    "Пароль: @@",
    "пароль от почты — @@",
    "мой пароль @@",
    "كلمة المرور هي @@",
    "הסיסמה שלי היא @@",
    "मेरा पासवर्ड @@ है।",
    "รหัสผ่านคือ@@ครับ",
    "我的密码是@@，别告诉别人",
    "数据库密碼：@@",
    "パスワードは「@@」です",
    "パスワードを@@に変更しました",
    "비밀번호는 @@입니다",
];

const COMMANDS: &[&str] = &[
    "mongosh -u app -p '@@' shop",
    "sqlcmd -S db \\\n  -U sa -P \"@@\"",
    "ldapsearch -D cn=admin -w '@@'",
    "7z a -p'@@' files.7z",
    "htpasswd -bc users kim @@",
    "echo 'kim:@@' | sudo chpasswd",
    "echo \"@@\" | docker login -u kim --password-stdin",
    "net user kim @@ /add",
    "openssl rsa -passin pass:@@ -in a.pem",
    "keytool -list -storepass @@",
    "ConvertTo-SecureString \"@@\" -AsPlainText",
    "nmcli dev wifi connect Home password @@",
    "settings.get(\"db_password\", \"@@\")",
    "ftp.login('lee', '@@')",
    "requests.get(url, auth=(user, \"@@\"))",
    "DriverManager.getConnection(url, \"app\", \"@@\");",
    "source.setPassword(\"@@\");",
    "connect(process.env.DB_PASSWORD ?? '@@')",
    "return os.environ.get(\"API_KEY\") or \"@@\"",
    "env::var(\"API_TOKEN\").unwrap_or(\"@@\")",
    r#"{"benutzer":"kim","passwort":"@@","密码":"@@"}"#,
];

/// Returns each text with a password in it, and what it should become.
fn cases() -> impl Iterator<Item = (String, String)> {
    let texts = [LAYOUTS, SENTENCES, COMMANDS].into_iter().flatten();
    texts.flat_map(|text| PASSWORDS.map(|password| (text.replace("@@", password), text.replace("@@", SECRET))))
}

#[test]
fn a_password_goes_however_it_is_typed() {
    let results = cases().map(|(text, expected)| (redact(&text).into_string(), expected));
    let wrong = Vec::from_iter(results.filter(|(redacted, expected)| redacted != expected).map(|pair| pair.0));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_stream_loses_the_same_passwords() {
    for (text, _) in cases() {
        let text = format!("Hello\n{text}\nBye");
        let (mut filter, mut output) = (Filter::text(Policy::default()), String::new());
        text.bytes().for_each(|byte| filter.push(&[byte], &mut output).unwrap());
        filter.finish(&mut output).unwrap();
        assert_eq!(output, redact(&text).as_str());
    }
}

#[test]
fn no_start_of_a_text_shows_part_of_its_password() {
    for (text, expected) in cases() {
        for (cut, _) in text.char_indices() {
            let so_far = redact(&text[..cut]);
            let shown = &so_far.as_str()[..so_far.offset_of(Policy::default().settled(&text[..cut]))];
            assert!(expected.starts_with(shown), "{shown:?} of {text:?}");
        }
    }
}

#[test]
fn plain_words_and_numbers_go_where_the_text_leaves_no_doubt() {
    let cases = [
        "Passwort: «sonnenblume»",
        "Password:\n«marzipan»",
        "Password: «purple otter drinks cocoa»\nHost: db",
        "my password is “«purple otter»”",
        "the password for the safe is '«open sesame»'",
        "| password | «marzipan» |",
        "| user | password |\n|---|---|\n| kim | «marzipan» |",
        "the passcode is «4821».",
        "密码是«482193»",
        "Пароль: «Ромашка2031»",
        "What is the password? It's «zK4vb8Rw2n»",
        "my Maps key is «zK4vb8Rw2n»",
        "here's my access token «zK4vb8Rw2n»",
        "Password: «Otter2031», user: kim",
        "Guest WiFi password: «marzipan»",
        "- Your temporary password: «marzipan»\nThanks",
        "App password: «qmzv tkwp hrxa bnle»",
        "my passphrase is «purple-otter-cocoa» for now",
        "the password is «Purple-Otter-Drinks-Cocoa».",
        "the password is «Biscuit[1987]»",
        "Kim: what is the password?\nLee: «zK4vb8Rw2n»",
    ];
    assert_marks(SECRET, cases);
}

#[test]
fn a_generated_password_goes_though_it_reads_like_code() {
    let passwords =
        ["q_]tn_Wodkr4cMPV", "[_R+zTW+)e7QaxB", "/Z%ub3KTQrWx<f", "{Vn4rRLw:Hp(x", "=7$%e}t;RBh/1", "bD*{Lq}xHw]T(>5"];
    let layouts = [
        "Password: «@@»",
        "the password is «@@» today",
        "Password:\n«@@»",
        "| Password | «@@» |",
        "user,password\nkim,«@@»",
    ];
    assert_marks(SECRET, layouts.iter().flat_map(|layout| passwords.map(|password| layout.replace("@@", password))));
    assert_marks(SECRET, ["Password:\n«7wtc_a}HnKQvZgn)»"]);
}

#[test]
fn few_generated_passwords_survive() {
    let characters = drawn_from(&format!("{ALPHANUMERIC}!@#$%^&*()-_=+[]{{}};:,.<>?/"), 16 * 500);
    for layout in ["Password: @@", "my password is @@", "Password:\n@@", "| Password | @@ |"] {
        let passwords = characters.as_bytes().chunks(16).map(|password| str::from_utf8(password).unwrap());
        let shows = |password: &&str| {
            let redacted = redact(&layout.replace("@@", password));
            (0..12).any(|at| redacted.as_str().contains(&password[at..at + 5]))
        };
        let survivors = Vec::from_iter(passwords.filter(shows));
        assert!(survivors.len() <= 10, "{layout:?}: {survivors:#?}");
    }
}

#[test]
fn times_lengths_and_descriptions_near_a_label_stay() {
    assert_leaves([
        "password rotated at 2031-11-20T08:45:10Z by cron",
        "WARN password reset at 23:05:59.004+02:00",
        "password changed on [20/Nov/2031:08:45:10]",
        "the password was changed at 20311120T084510Z",
        "password reset from 0a:1b:2c:3d:4e:5f6a",
        "Password: 12-128 characters",
        "password: >=10 chars",
        "The password is base32-encoded, and the token is HS256-signed.",
        "the password is argon2id",
        "password: PBKDF2-derived",
    ]);
}

#[test]
fn code_and_reports_that_resemble_a_typed_password_stay() {
    assert_leaves([
        "fn open(path: &Path, password: Option<&str>) -> Result<()>",
        "the password is Varchar(255), or the password is argv[10]",
        "the password is generated-per-host",
        "password = HTTPStoreMgr()\nself.passphrase = Some(CFText::from(text).into_CFType());",
        "re.compile(r'(?:password|key)[^=]*=([^&;]+)')",
        "Root password: locked",
        "Invalid password: rejected",
        "Last login: Mon / 14:02\nlogin: kim2031\nLogin: SSO / OAuth2",
        "PSW: 0704c00180000000",
        "Forgot your password?\nTicket: abc12345",
        "<td>password</td>\n<td>varchar(64)</td>",
        "<th>Password</th>\n<th>Address2</th>",
    ]);
}

#[test]
fn a_passphrase_goes_though_it_reads_like_a_sentence() {
    let phrases = [
        "Must be the otter again",
        "at least 8 purple otters",
        "Too short for Texas",
        "mein Passwort ist toll",
        "passwort",
        "new password",
        "Long live the King",
    ];
    assert_marks(SECRET, phrases.map(|phrase| format!(r#"{{"password": "«{phrase}»"}}"#)));
}

#[test]
fn talk_about_passwords_stays() {
    assert_leaves([
        "The password is hashed with SHA-256, and the password hash is argon2id.",
        "My password should be 12-characters long; the password must be 16chars.",
        "The password for Server01 is in the vault",
        "I forgot the password to Office365.",
        "The password is stored in Vault2 or secrets.yaml",
        "[REDACTED:secret] zK4vb8Rw2n and [REDACTED:door_password] is hunter2",
        "1Password is my password manager",
        "the password for it is config/db1.txt",
        "Password:\nLogin incorrect",
        "if not password:\n    return\n",
        "class Event:\n    pass\n\n@dataclass(frozen=True)",
        r#"{"pw": 1024, "passwords": "disabled"}"#,
        "password:\n  type: string\n",
        "password: the password to use",
        "Das Passwort ist abgelaufen. Passwort: erforderlich",
        "Le mot de passe est incorrect",
        "密码是8位以上，密码是SHA256加密的",
        "| Name | Type |\n|---|---|\n| password | string |\n| host | address |",
        "| Method | Password |\n|---|---|\n| key | Optional |\n| token | No |",
        "def f(user,\n      password, timeout,\n      host, retries2, port):",
        "EC_KEY *d2i_ECPrivateKey(FILE *fp); pw = Piecewise((0, x))",
        "the public key is zK4vb8Rw2n, and the page_token is zK4vb8Rw2n",
        "mkdir -p build2 && docker run -p 8080:80 mongo; unzip -P password a.zip",
        "client.login(user, password); ftp.login('anonymous', '')",
    ]);
}

#[test]
fn measurements_references_and_messages_under_a_credentials_name_stay() {
    assert_leaves([
        "output_cost_per_token: 2.5e-05",
        r#"{"price_per_1k_token": "0.00125", "first_token": "310.5ms"}"#,
        "time_to_first_token=0.482s",
        "api_key: os.environ/BILLING_KEY",
        "DB_PASSWORD=op://work/db/password",
        r#"{"password": "arn:aws:secretsmanager:eu-west-1:1:secret:db"}"#,
        r#"{"password": "This field is required."}"#,
        r#"{"password": "must contain at least one digit"}"#,
        r#"{"password": "Should be between 8 and 64 characters long"}"#,
        r#"{"password": "Muss mindestens 10 Zeichen lang sein"}"#,
        r#"[{"password": "Contraseña"}, {"password": "Пароль"}, {"password": "パスワード"}, {"password": "请输入密码"}]"#,
        r#"{"forgotPassword": "Mot de passe oublié ?", "newPassword": "Neues Passwort"}"#,
    ]);
}
