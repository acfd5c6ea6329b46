//! Credentials that have no name and are recognized by their position: in a URL, or in a command.

use super::value;
use crate::{Finding, Kind, Pattern, compile};

/// User info runs to the last `@` before the path. The second form is a password with a character that should have
/// been encoded, such as `/`; it cannot start with a digit, which would make it a port.
static USER_INFO: Pattern = Pattern::new(|| {
    let plain = r"[\w.~%!$&*+=^|(){}\[\]:;@-]";
    let letter = r"(?u:[\u{c0}-\u{7ff}])";
    let careless =
        format!(r"[\w.%+@-]{{0,64}}:(?:[A-Za-z!$&*+^\#]|{letter})(?:[\w.~%!$&*+=^/?\#,-]|'\w|{letter}){{0,128}}");
    compile(&format!(r"(?-u):(?://|\\/\\/)({plain}+|{careless})@[\w\[${{/-]"))
});

/// Go's MySQL driver and Oracle's JDBC driver write user info with no `://`.
static DATA_SOURCE: Pattern = Pattern::new(|| {
    compile(
        r"(?-u)[\w.-]:([\w.~%!$&*+^\#-]{1,128})@(?:tcp|unix)\(|jdbc:oracle:\w{1,8}:\w{1,64}/([\w.%!$*+\#-]{1,128})@",
    )
});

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

static BEARER: Pattern = Pattern::new(|| compile(r"(?-u)Bearer ([\w~+/-]+(?:\.[\w~+/-]+)*=*)"));

pub(crate) fn scan(text: &str, found: &mut Vec<Finding>) {
    let mut apply = |pattern: &Pattern, kind, is_secret: fn(&str) -> bool| {
        let values = pattern.captures_iter(text).filter_map(|captures| captures.iter().skip(1).flatten().next());
        found.extend(values.filter(|value| is_secret(value.as_str())).map(|value| Finding::new(value.range(), kind)));
    };
    if text.contains('@') {
        apply(&USER_INFO, Kind::UrlCredential, holds_credential);
        apply(&DATA_SOURCE, Kind::UrlCredential, |password| !value::is_placeholder(password));
    }
    apply(&COMMAND, Kind::Secret, |password| !value::is_placeholder(password) && !password.starts_with('['));
    apply(&BEARER, Kind::Secret, value::is_random);
}

/// Returns whether a URL's user info holds a credential. A user's name alone, as in `ssh://git@host`, counts only if it
/// looks like a token.
fn holds_credential(user_info: &str) -> bool {
    if value::is_placeholder(user_info) && !user_info.starts_with(['$', '{']) {
        return false;
    }
    match user_info.split_once(':') {
        Some((user, password)) => value::is_random(user) || !value::is_placeholder(password),
        None => value::is_random(user_info),
    }
}
