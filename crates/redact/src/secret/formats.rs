//! Secrets that are recognizable by their format: providers' keys, JWTs, webhooks and private key blocks.

use std::{iter, ops::Range};

use crate::{Finding, Kind, Pattern, compile};

/// No key, JWT or webhook address is shorter.
const SHORTEST_KEY: usize = 16;

/// What may come before a key. Escapes and terminal colours end in a letter or digit, yet do not continue a word.
const BOUNDARY: &str = r"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9A-Fa-f]{4}|%[0-9A-Fa-f]{2}|\[[0-9;]{0,12}m)";

/// Each pattern succeeds or fails within a bounded length, or else finding all matches would be quadratic.
const KEY_FORMATS: &[&str] = &[
    r"custody_(?:claim|call)_[0-9a-f]{64}",           // Our own tokens
    r"sk-[\w-]{20,}",                                 // OpenAI, Anthropic, OpenRouter, DeepSeek
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",         // AWS
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}", // GitHub
    r"gl(?:pat|dt|rt|ptt|cbt|oas|soat|ft|agent)-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?", // GitLab
    r"(?:xox[abeoprs]|xapp)-\d[A-Za-z0-9-]{10,}",     // Slack
    r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}=*", // Stripe
    r"AIza[\w-]{35,}|GOCSPX-[\w-]{24,}|ya29\.[\w-]{20,}(?:\.[\w-]+)*|1//0[\w-]{40,}", // Google
    r"(?:hf|api_org)_[A-Za-z0-9]{30,}",               // Hugging Face
    r"npm_[A-Za-z0-9]{30,}",                          // npm
    r"pypi-AgE[\w-]{40,}",                            // PyPI
    r"rubygems_[0-9a-f]{48,}",                        // RubyGems
    r"dckr_(?:pat|oat)_[\w-]{24,}",                   // Docker Hub
    r"SG\.[\w-]{20,24}\.[\w-]{40,}",                  // SendGrid
    r"SK[0-9a-f]{32}\b",                              // Twilio
    r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32,}",           // Shopify
    r"sq0(?:atp|csp)-[\w-]{22,}",                     // Square
    r"do[opr]_v1_[0-9a-f]{64,}",                      // DigitalOcean
    r"dapi[0-9a-f]{32,}",                             // Databricks
    r"hv[sbr]\.[\w-]{24,}",                           // Vault
    r"(?:gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{36,}",       // Groq, xAI, Perplexity, Replicate
    r"(?:lsv2_(?:pt|sk)_|pcsk_|nvapi-|tvly-)[\w-]{30,}", // LangSmith, Pinecone, NVIDIA, Tavily
    r"(?:lin_api_|ntn_|sbp_)[A-Za-z0-9]{40,}",        // Linear, Notion, Supabase
    r"(?:glsa_|glc_|sntry[su]_|ATATT3)[\w+/=-]{32,}", // Grafana, Sentry, Atlassian
    r"PMAK-[0-9a-f]{24}-[0-9a-f]{34,}",               // Postman
    r"tskey-[a-z]{3,8}-[A-Za-z0-9-]{24,}",            // Tailscale
    r"AGE-SECRET-KEY-1[A-Z0-9]{58,}",                 // age
    r"(?:bot)?\d{8,10}:AA[\w-]{33,}",                 // Telegram
];

static KEY: Pattern = Pattern::new(|| compile(&format!("{BOUNDARY}((?-u:{}))", KEY_FORMATS.join("|"))));

/// Matches a JWT, which has three parts when signed and five when encrypted.
static JWT: Pattern = Pattern::new(|| {
    compile(&format!(r"{BOUNDARY}((?-u:eyJ[\w-]{{8,}}\.(?:[\w-]*(?:\.[\w-]{{8,}}){{3}}|[\w-]{{2,}}\.[\w-]*)))"))
});

static WEBHOOK: Pattern = Pattern::new(|| {
    compile(
        r"(?-u)(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,})",
    )
});

static PRIVATE_KEY: Pattern = Pattern::new(|| {
    let label = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----";
    // Between two lines there can be the punctuation of a string literal, a quotation or a comment.
    let gap = r#"(?:[\s"',+>\#]|\\+[nrt"])"#;
    let base64 = r"(?:[A-Za-z0-9+/=]|\\+/)";
    let headers = format!(r"(?:{gap}*(?:Proc-Type|DEK-Info|Version|Comment): [ -!\#-\[\]-~]{{0,80}}){{0,3}}");
    let whole = format!(r"(?:{gap}*{base64}{{16}}|\r?\n{base64})(?:{gap}|{base64})*-----END{label}");
    let cut_short = format!("(?:{gap}+{base64}{{16,}})+");
    compile(&format!("(?-u)-----BEGIN{label}{headers}(?:{whole}|{cut_short})"))
});

pub(crate) fn scan(text: &str, found: &mut Vec<Finding>) {
    for word in long_words(text.as_bytes()) {
        for (pattern, kind) in [(&KEY, Kind::Secret), (&JWT, Kind::Secret), (&WEBHOOK, Kind::UrlCredential)] {
            // Asking for captures allocates, and most words have none.
            if !pattern.is_match(&text[word.clone()]) {
                continue;
            }
            let keys = pattern.captures_iter(&text[word.clone()]).filter_map(|captures| captures.get(1));
            let keys = keys.filter(|key| !is_words(key.as_str()));
            found.extend(keys.map(|key| Finding::new(word.start + key.start()..word.start + key.end(), kind)));
        }
    }
    found.extend(PRIVATE_KEY.find_iter(text).map(|block| Finding::new(block.range(), Kind::Secret)));
}

/// Returns the runs of visible ASCII that are long enough to hold a key. It scans in blocks of half that length: every
/// such run covers a whole block, and few blocks of prose have no space.
fn long_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_visible = |block: &[u8; SHORTEST_KEY / 2]| block.iter().fold(true, |all, b| all & b.is_ascii_graphic());
    let mut end = 0;
    let words = iter::from_fn(move || {
        let block = end + text[end..].as_chunks().0.iter().position(is_visible)? * (SHORTEST_KEY / 2);
        let start = block - text[..block].iter().rev().take_while(|b| b.is_ascii_graphic()).count();
        end = block + text[block..].iter().take_while(|b| b.is_ascii_graphic()).count();
        Some(start..end)
    });
    words.filter(|word| word.len() >= SHORTEST_KEY)
}

/// Returns whether a match is made of words, like `sk-learn-pipeline-example-v2`, and so is not a key.
fn is_words(key: &str) -> bool {
    key.split(['-', '_']).all(|part| {
        let one_case = part.bytes().all(|b| b.is_ascii_lowercase()) || part.bytes().all(|b| b.is_ascii_uppercase());
        part.len() <= 5 || (part.len() < 16 && one_case)
    })
}
