use super::*;

fn plains(text: &str) -> Vec<String> {
    words(&without_markers(text)).iter().map(|word| plain(word)).collect()
}

/// Whether a passage with this text has every word of the query.
fn finds(query: &str, text: &str) -> bool {
    let held = Counted::of(text).frequencies;
    let is_held = |term| held.iter().any(|(one, _)| *one == term);
    query_terms(query).iter().all(|word| word.stems(u32::MAX).chain([word.plain()]).any(is_held))
}

#[test]
fn a_query_loses_its_function_words_unless_it_has_no_others() {
    for (query, left) in [("When did the build go down?", "build down go"), ("The Who", "the who")] {
        let mut words = Vec::from_iter(query_terms(query).into_iter().map(|asked| asked.word));
        words.sort();
        assert_eq!(words.join(" "), left);
    }
}

#[test]
fn case_accents_width_and_endings_do_not_matter() {
    assert_eq!(plains("Café LAUNCHES, ｆｕｌｌ team’s"), plains("cafe launching full team"));
    assert_eq!(plains("Gießen, Wrocław, Bodø, Đà İzmir ΟΔΌΣ ٣٤"), plains("GIESSEN wroclaw bodo da izmir οδος 34"));
    assert_eq!(plains("Ver\u{ad}trag"), plains("Vertrag"));
}

#[test]
fn a_power_a_fraction_and_a_notes_number_stay_apart_from_what_they_follow() {
    assert_eq!(plains("10⁶ 101₂ 1½ Utrecht¹² ³Leiden Acme™"), plains("10 6 101 2 1 1/2 Utrecht 12 3 Leiden Acme TM"));
    assert_eq!(plains("40 km² of CO₂"), plains("40 km2 of CO2"));
}

#[test]
fn a_word_is_found_in_its_other_forms_in_each_language() {
    for (text, queries) in [
        ("Wir haben die Bücher an die Kinder verschenkt.", ["Buch", "Kindern"]),
        ("Las facturas de los proveedores están pagadas.", ["proveedor", "pagar"]),
        ("Les chevaux sont devant l'hôtel de ville.", ["cheval", "hotel"]),
        ("Она отправила письмо директору.", ["письма", "директор"]),
        ("زار الوزير الفندق بالسيارة", ["وزير فندق", "سيارة"]),
        ("كَتَبَ إبراهيم رسالةً", ["ابراهيم", "الرسالة"]),
        ("लड़कों ने गाड़ियाँ देखीं", ["लडका", "गाड़ी"]),
    ] {
        assert!(queries.iter().all(|query| finds(query, text)), "{text}");
        assert!(!finds("Fenster", text));
    }
}

#[test]
fn an_english_word_is_not_found_by_its_stem_in_another_language() {
    assert!(!finds("career", "We take good care of the garden."));
}

#[test]
fn a_compound_is_found_whole_and_by_its_parts() {
    assert_eq!(plains("parseHTTPHeader"), ["parsehttphead", "pars", "http", "header"]);
    assert_eq!(plains("max_depth"), ["max_depth", "max", "depth"]);
    assert_eq!(plains("(log-in), a-b-c- x"), ["log", "in", "login", "a", "b", "c", "abc", "x"]);
    assert!(finds("1250000 9000.5", "from 1.250.000 to 9,000.5") && !finds("15", "1,5"));
    assert_eq!(plains("C, F#; g++. page#top"), ["c", "f", "f#", "g", "g++", "page", "top"]);
}

#[test]
fn text_without_spaces_gives_letters_and_pairs() {
    assert_eq!(plains("v2の会議"), ["v2", "の", "会", "議", "の会", "会議"]);
}

#[test]
fn markers_and_control_characters_give_no_term() {
    assert_eq!(plains("key\0[REDACTED:secret] 🎉"), ["key"]);
}

#[test]
fn a_mark_after_a_space_leaves_the_words_around_it_as_they_are() {
    assert_eq!(words("كتاب \u{64b} جديد"), ["كتاب", "\u{64b}", "جديد"]);
    assert_eq!(words("x \u{93f}y"), ["x", "\u{93f}", "y"]);
    assert_eq!(words("x\0\u{93f}"), ["x", "\u{93f}"]);
}

#[test]
fn a_long_word_is_cut_between_letters() {
    assert_eq!(words(&format!("x{}", "я".repeat(5000))), [format!("x{}", "я".repeat(31))]);
}

#[test]
fn topic_words_come_once_each() {
    let text = "I'm at the lake, and the lakes are cold";
    assert_eq!(Vec::from_iter(topic_words(text).into_iter().map(|(place, _)| &text[place])), ["lake", "cold"]);
}
