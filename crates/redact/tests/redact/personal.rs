use custody_redact::Kind;

use crate::{assert_finds, assert_leaves, card};

#[test]
fn emails_go_and_their_neighbours_stay() {
    assert_finds(
        Kind::Email,
        [
            "連絡は«kim@example.com»まで",
            "«kim@example.com»으로, «lee@example.com»。",
            "Write to «kim.o'brien+tag@mail.example.co.uk».",
            "Kim <«kim_lee@example.com»>, '«lee@example.com»', _x «józef@bücher.example»",
            "[Kim](mailto:«kim@example.com»?subject=hi)",
            "user=«kim@example.com»&to=«lee%40example.com»&q=a%20«max@example.com»",
            r"to:\n«kim@example.com»\t«lee@example.com»",
            "\u{1b}[32m«kim@example.com»\u{1b}[0m",
            "so...«kim@163.com»-or not",
            "https://example.com/users/«kim@example.com»",
        ],
    );
}

#[test]
fn other_uses_of_the_at_sign_stay() {
    assert_leaves([
        "git@github.com:org/repo.git deploy@example.com:/",
        "react@18.2.0 pkg@1.0.0-beta.rc @scope/name@latest actions/checkout@v4",
        "icon@2x.png getty@tty1.service root@localhost",
        "@app.route x@self.weights a@b.dot(c)",
        "https://kim@example.com/repo",
    ]);
}

#[test]
fn phones_go_by_their_form() {
    let numbers = [
        "+14155550123",
        "+1-555-0123",
        "+1 (415) 555-0123",
        "+44 20 7946 0958",
        "+44 (0)20 7946 0958",
        "(+49) 30 901820",
        "+33.6.12.34.56.78",
        "+81-90-1234-5678",
        "+91 98765 43210",
        "+7 (495) 123-45-67",
        "+41\u{a0}44\u{a0}668\u{a0}18\u{a0}01",
        "+61.491.570.156",
        "8 (495) 123-45-67",
        "0044 20 7946 0958",
        "(415) 555-0123",
        "415.555.0123",
        "415\u{2011}555\u{2011}0123",
        "1-800-555-0199 ext. 204",
        "415-555-0123x7",
        "020 7946 0958",
        "07700 900123",
        "06 12 34 56 78",
        "(02) 5550 1234",
        "090-1234-5678",
    ];
    assert_finds(Kind::Phone, numbers.map(|number| format!("Kim, «{number}». Thanks")));
}

#[test]
fn phones_go_by_the_words_around_them() {
    assert_finds(
        Kind::Phone,
        [
            "Phone:\n«555 0123»\nRoom 1234567",
            "tel:«5550123», fax «030/901820»",
            "call me on «4155550123» or «4155550124»",
            "ring me on «20123456», or call «30/123-4567»",
            "my number is «612 345 678»",
            "«555 0123» (mobile)",
            "電話は«13812345678»です",
            "open 24 «415-555-0123» «415-555-0124» 7 days",
            "(«+44 20 7946 0958») 9am to 5pm",
            "call «555-0123», order 555-0124",
        ],
    );
}

#[test]
fn other_numbers_stay() {
    assert_leaves([
        "4155550123 and 555 0123 and 4294967295",
        "call stack of 1 048 576 bytes, call 3.1415926",
        "x = +1.2345678901; y = a+14155550123; +2147483647",
        "Meet at 0412 15 Station Road",
        "order 415-555-0123, ISBN 978-3-16-148410-0, license 123-45-6789",
        "Nature (2019) 123-145",
        "mobile users: 1234567",
        "GET /mobile/api 200 1234567",
        "00 01 02 03 04 05 06 07",
        "02 03 01 00 01, 1a 04 31 32 33 34",
        "const RING: u32 = 2147483648;",
        "0065 0302 0304 ; mark",
        r#"{"message":"copied 4155550123 to 20123456"}"#,
        r#"let text = "123 456 789";"#,
        "from 0000-01-01 to 9999-12-31",
        "100 200 3000 400 500",
    ]);
}

#[test]
fn ip_addresses_go_whole() {
    assert_finds(
        Kind::Ip,
        [
            "«2001:db8::7:1»",
            "from «2001:db8::7:1», «fe80::1»%eth0 and «2001:db8::»/32.",
            "http://[«2001:db8:85a3:0:0:8a2e:370:7334»]:8080/",
            "source:«2001:db8::1»: refused, as was «::ffff:203.0.113.7»",
            "«203.0.113.7»:443 and «10.0.0.1»-«10.0.0.9» and «192.168.0.0»/16.",
            "接続元は«198.51.100.23»です",
            "ssh kim@«203.0.113.7»",
            "ping «1.2.3.4», try «8.8.8.8»",
            "«34.1.2.3» asked for ?q=a%20«203.0.113.7»",
            "«1.2.3.4» - - [15/Jan/2026:10:30:15 +0000]",
        ],
    );
}

#[test]
fn what_only_looks_like_an_address_stays() {
    assert_leaves([
        "std::fs::read xs[::2] xs[1::2] xs[2048::16] Face::Add f64::E a::b::c",
        "10:30:15 00:1a:2b:3c:4d:5e 01:23:45:67:89:ab:cd:ef",
        "version 100.2.3.4, v100.2.3.4, Chrome/120.0.0.0, pkg==100.2.3.4, 100.2.3.4-1ubuntu2",
        "see 4.2.1.3 and § 27.7.3.3, then 1.3.101.112 and 1.2.840.113549.1.1",
        r"\x1b[38:2::255:128:0m",
        "256.1.1.1 100.2.3.4.5 100.02.3.4",
        "127.0.0.1:8080 0.0.0.0 [::1] 255.255.255.0",
    ]);
}

fn in_fours(number: &str, joint: &str) -> String {
    Vec::from_iter(number.as_bytes().chunks(4).map(String::from_utf8_lossy)).join(joint)
}

#[test]
fn cards_of_every_length_go() {
    assert_finds(Kind::Card, (12..=19).map(|length| format!("my card «{}» is lost", card("58", length))));
    let visa = card("4", 16);
    let amex = card("37", 15);
    let spaced = in_fours(&visa, " ");
    assert_finds(
        Kind::Card,
        [
            format!("Kim,«{visa}»,12/27"),
            format!("use «{spaced}» 12/27 123"),
            format!("«{spaced}» «{spaced}» «{spaced}»"),
            format!("番号«{}»です", in_fours(&card("51", 16), "-")),
            format!("«{} {} {}».", &amex[..4], &amex[4..10], &amex[10..]),
            format!("charge «{}» today", card("57", 12)),
            format!("[\"«{visa}»\",\n \"«{amex}»\"] in 1,«{visa}»"),
            format!("pay with «{}»", in_fours(&card("4", 19), " ")),
        ],
    );
}

#[test]
fn a_number_needs_more_than_the_check_to_be_a_card() {
    let visa = card("4", 16);
    let wrong_check = format!("{}{}", &visa[..15], if visa.ends_with('0') { 1 } else { 0 });
    assert_leaves([
        format!("my card {wrong_check}"),
        format!("my card {} or {}", card("4", 11), card("4", 20)),
        format!("let limbs = [{wrong_check},\n    {visa}];"),
        format!("it came to {}", card("9", 16)),
        format!("trace_id={visa} 0.{visa} 0x{visa} /status/{visa}"),
        format!("52BB {0}\n{0} 5366", in_fours(&visa, " ")),
    ]);
}

#[test]
fn ibans_go_if_their_check_holds() {
    assert_finds(
        Kind::Iban,
        [
            "to «GB82WEST12345698765432».",
            "to «DE89 3704 0044 0532 0130 00» BIC TESTDEFF",
            "«fr1420041010050500013m02606», «NO93 8601 1117 947» 100 kr",
            "口座«BE68-5390-0754-7034»へ",
        ],
    );
    assert_leaves(["GB83WEST12345698765432", "GB82WEST123456987654321", "ZZ82WEST12345698765432"]);
}

#[test]
fn social_security_numbers_go() {
    assert_finds(Kind::Ssn, ["Kim, «123-45-6789».", "SSN: «123456789»", "social security number «123 45 6789»"]);
    assert_leaves(["000-12-3456 123-00-4567 123456789", "1234-56-7890 123-45-6789-0"]);
}
