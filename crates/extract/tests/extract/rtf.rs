use crate::*;

pub const HEAD: &str = r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial;}{\f2\fcharset128 Mincho;}
{\f3\fcharset2{\*\panose 05} Symbol;}}{\colortbl;\red0\green0\blue0;}{\stylesheet{\s0 Normal;}{\s2 heading 2;}}{\info{\title no}}";

#[tokio::test]
async fn text_is_decoded_by_its_font_and_controls_are_not_text() {
    for (body, shown) in [
        (r"Gr\'f6\'dfe {\f1 \'e4\'e0} {\f2 \'89\'ef\'8bc}", "Größe да 会議"),
        (r"\u321?\u243\'f3d{\uc2\u378 ??} {\uc0\u-10179\u-8704}\u-10179?\u-8704?", "Łódź 😀😀"),
        (r"10{\super 6} and 5 {\f3 m}g \{a\}\~b\-c\endash\tab d", "10^6 and 5 μg {a} bc– d"),
        (r"{\strike 30}25", "30 25"),
        (r"yes{\v no}{\deleted no}{\*\unknown no}{\pict 0a0b}{\field{\*\fldinst no}{\fldrslt  too}}", "yes too"),
        ("one\r\ntwo\\par three\\\nfour", "onetwo\nthree\nfour"),
        (r"\trowd a\cell\cell c\cell\row d\cell e\cell\row", "a\t\tc\nd\te"),
        (r"{\mmath{\*\moMath{\mf{\mfPr}{\mnum{\mr 1}}{\mden{\mr\mscr0 4}}}}{\mmathPict no}} cup", "1/4 cup"),
        (r"{\shp{\*\shpinst{\sp{\sn no}}{\shptxt boxed}}{\shprslt no}}", "boxed"),
    ] {
        assert_eq!(text("a.rtf", format!("{HEAD}{body}}}\0")).await, shown);
    }
}

#[tokio::test]
async fn a_document_is_divided_by_heading_and_its_notes_follow() {
    let body = r"\pard\outlinelevel0 Terms\par\pard\s2 Rent\par\pard Due{\*\footnote\pard\chftn Monthly} soon\par";
    let expected = [("Terms", "Terms"), ("Terms > Rent", "Rent\nDue soon"), ("Notes", "Monthly")];
    assert_eq!(outline(&read("a.rtf", format!("{HEAD}{body}}}")).await), expected);
}

#[tokio::test]
async fn a_file_that_is_cut_short_is_partly_read_and_other_text_is_refused() {
    let extracted = read("a.rtf", format!("{HEAD}The first half")).await;
    assert_eq!((&*extracted.text, extracted.unread.parts), ("The first half", 1));
    assert_eq!(failure("a.rtf", "plain words").await, Failure::Malformed);
}
