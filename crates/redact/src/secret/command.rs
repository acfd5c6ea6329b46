//! Passwords in commands and in SQL, where the words around them say what they are.

use super::{position::groups, typed, value};
use crate::{Finding, Kind, Pattern, compile};

/// Every match of the patterns below holds one of these in some letter case, so other texts need not be scanned.
pub(super) const CUES: &str = "curl |mysql|docker login|redis-cli|aws configure|identified by|echo |net user|\
                               rabbitmqctl|smbclient|convertto-|passw|passp|pass |-pass";

static COMMAND: Pattern = Pattern::new(|| {
    let arguments = r"(?: (?:[ -%'-:<-{]|\\\r?\n){0,200}?)??";
    let password = r"[!\#-%(-:<-\[\]-_a-{}~]+";
    let forms = [
        format!(r#"curl{arguments} (?:-u ?|--user[ =])["']?[\w.@+$-]{{0,64}}:({password})"#),
        format!(r#"mysql(?:dump|admin)?{arguments} -p["']?({password})"#),
        format!(r#"(?:sshpass|docker login{arguments}) -p ?["']?({password})"#),
        format!(r#"redis-cli{arguments} -a ["']?({password})"#),
        format!(r#"curl{arguments} -b ["']?([\w.-]{{1,64}}=[\w%]{password}(?:; [\w.-]{{1,64}}={password})*)"#),
        format!(r#"aws configure set [\w.-]{{0,64}}aws_(?:secret_access_key|session_token) ["']?({password})"#),
        format!(r"machine [\w.-]{{1,128}} login [\w.@+-]{{1,64}} password ({password})"),
        r"(?:PASSWORD|IDENTIFIED BY|with password|identified by) '([\w!\#$&*@][ !\#-&(-\[\]-~]{0,128})'".to_owned(),
    ];
    compile(&format!("(?-u){}", forms.join("|")))
});

/// Commands whose words are common in manuals too, so the value must look like a password.
static ARGUMENT: Pattern = Pattern::new(|| {
    let word = r#"[!\#-&(-\[\]-_a-{}~]+"#;
    let forms = [
        format!(r#"echo (?:-n )?["']?[\w.-]+:({word})["']? ?\| ?(?:sudo )?chpasswd"#),
        format!(
            r#"echo (?:-n )?["']?({word})["']? ?\| ?(?:sudo -S|passwd --stdin|\w+ login(?: {word}){{0,6}} --password-stdin)"#
        ),
        format!(r#"(?:htpasswd -\w*b\w* {word}|net user|wpa_passphrase|rabbitmqctl \w+) {word} ["']?({word})"#),
        format!(
            r#"(?:-storepass |-keypass |requirepass |-pass(?:in|out|word)? pass:|ConvertTo-SecureString (?:-String )?)["']?({word})"#
        ),
        format!(r#"smbclient(?: {word}){{0,4}}? -U ?["']?[\w.\\/-]+%({word})"#),
    ];
    compile(&format!("(?-u){}", forms.join("|")))
});

pub(super) fn scan(text: &str, found: &mut Vec<Finding>) {
    let given =
        groups(&COMMAND, text).filter(|one| !value::is_placeholder(one.as_str()) && !one.as_str().starts_with('['));
    let chosen = groups(&ARGUMENT, text).filter(|one| typed::looks_chosen(one.as_str()));
    found.extend(given.chain(chosen).map(|password| Finding::new(password.range(), Kind::Secret)));
}
