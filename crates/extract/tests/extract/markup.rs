//! Markdown and HTML.

use custody_extract::Failure;

use crate::*;

#[tokio::test]
async fn markdown_is_divided_by_its_own_headings() {
    let text = "---\ntitle: x\n---\n\n# Install\n\n```sh\n# not one\n```\n\n## *On* `Linux` {#linux}\napt\n\n\
                > # quoted\n\nOn a\nMac\n---\nbrew\n\n# Use\nrun\n";
    assert_eq!(
        outline(&read_however_saved("guide.md", text).await),
        [
            ("", "---\ntitle: x\n---"),
            ("Install", "# Install\n\n```sh\n# not one\n```"),
            ("Install > On Linux", "## *On* `Linux` {#linux}\napt\n\n> # quoted"),
            ("Install > On a Mac", "On a\nMac\n---\nbrew"),
            ("Use", "# Use\nrun"),
        ]
    );
}

#[tokio::test]
async fn a_long_trail_keeps_its_innermost_titles() {
    let extracted = read("a.md", format!("# {}\n## Middle\n### Inner\n", "語".repeat(100))).await;
    assert_eq!(headings(&extracted), [&*"語".repeat(66), "Middle", "Middle > Inner"]);
}

#[tokio::test]
async fn headings_that_far_outweigh_the_text_are_too_large() {
    let text = format!("# {}\n{}", "long ".repeat(35), "## a\n".repeat(2000));
    assert_eq!(read("a.md", &text).await.sections.len(), 2001);
    assert_eq!(read_within(Caps { text_bytes: 20_000, ..CAPS }, "a.md", &text).await, Err(Failure::TooLarge));
}

#[tokio::test]
async fn html_gives_what_a_reader_sees() {
    let html = "<!doctype html><title>Guide</title><style>p { color: red }</style><script src='a.js'/>\n\
                <script>if (a < b) write('<h1>no</h1><!--')</script><!-- no -->\n\
                <H1>Install</H1><p>Fish &amp;\n   <b>ch</b>ips<br>twice<p>Again\n\
                <template><template>no</template><h2>no</h2></template><div hidden><div>no</div>no</div>\n\
                <h2>On <em>Linux</em></h2><ul><li>apt<li>dnf</ul><pre>if a:\n    b</pre>\n\
                <table><tr><th>Name<th>Size<tr><td><p>core</p><td><p>2</p></table>Done";
    let extracted = read("guide.html", html).await;
    assert_eq!(
        outline(&extracted),
        [
            ("", "Guide"),
            ("Install", "Install\nFish & chips\ntwice\nAgain"),
            ("Install > On Linux", "On Linux\napt\ndnf\nif a:\n    b\nName\tSize\ncore\t2\nDone"),
        ]
    );
    for line_end in ["\r\n", "\r"] {
        assert_eq!(read("GUIDE.HTM", format!("\u{feff}{}", html.replace('\n', line_end))).await, extracted);
    }
}

#[tokio::test]
async fn html_of_only_scripts_has_no_text() {
    assert_eq!(failure("app.html", "<div id=app></div><script>start()</script>").await, Failure::NoText);
}

#[tokio::test]
async fn deeply_nested_html_is_read() {
    assert_eq!(read("deep.html", "<div>".repeat(100_000) + "bottom").await.text, "bottom");
}

#[tokio::test]
async fn html_keeps_the_meaning_of_what_is_raised_lowered_or_hidden() {
    for (html, shown) in [
        ("2<sup>10</sup>bytes in Ghent<sup><a>4</a></sup>, 3<sup>rd</sup>", "2^10 bytes in Ghent^4, 3rd"),
        ("H<sub>2</sub>O is 11<sub>2</sub> <span style='vertical-align: super'>1</span>Note", "H2O is 11_2 1 Note"),
        (
            "<style>p .n { top: -.3em; position: relative } .i{vertical-align:sub}</style>10<span class='x n'><span>3</span>0</span>1<a class=i>2</a>",
            "10^30 1_2",
        ),
        ("2<sup>3</sup>&frasl;<sub>4</sub> of 10<sup>6</sup>/ml", "2 3⁄4 of 10^6/ml"),
        ("Haft&shy;pflicht", "Haftpflicht"),
        ("<ruby>大<rp>(<rt>おお<rp>)</rp>阪<rt>さか</ruby>へ", "大阪へ"),
        ("<p style='DISPLAY: none !important'>no<p>yes<ul><li hidden>no<li>too</ul><b hidden>no</b>", "yes\ntoo"),
        ("<table><tr><td rowspan=2>a<td colspan=2>b<td>d<tr><td>2<td>3<td>4</table>", "a\tb\t\td\n\t2\t3\t4"),
        (
            "<input type=checkbox checked>Tea<input type=radio>Milk<select><option>S<option selected>L</select>",
            "☒ Tea ☐ Milk\nS\n☒ L",
        ),
        ("<math><msup><mn>2</mn><mn>5</mn></msup></math><span class=katex-html><span>2</span>5</span>", "2^5"),
        ("<del>30</del><ins>25</ins>", "30 25"),
        ("To <input value=Oslo>.<input type=hidden value=no><input type=password value=no>", "To Oslo ."),
        (
            "2<math><mfrac><mn>3</mn><mrow><mi>x</mi><mo>+</mo><mn>1</mn></mrow></mfrac><annotation>no</annotation></math>",
            "2 3/(x+1)",
        ),
        ("<table><tr><td>a<td>b<td>c<tr><td><td><td>3</table>", "a\tb\tc\n\t\t3"),
    ] {
        assert_eq!(text("a.html", html).await, shown);
    }
}
