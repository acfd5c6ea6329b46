//! XLSX and PPTX.

use custody_extract::samples;

use crate::*;

pub fn workbook() -> Vec<u8> {
    let strings = r#"<si><t>Item</t></si><si><t>Tea_x000D_
        green</t><rPh><t>no</t></rPh></si><si><r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r></si>"#;
    let rows = r#"<row><c r="A1" t="s"><v>0</v></c><c t="inlineStr"><is><t>Cost</t></is></c><c t="str"><v>Count</v></c></row>
        <row/><row><c r="A3" t="s"><v>1</v></c><c r="C3" t="s"><v>2</v></c></row>
        <row><c r="B4"><f>B3*2</f><v>7</v></c><c t="b"><v>1</v></c><c><f>B4+1</f><v/></c></row>"#;
    let other = r#"<row><c t="e"><v>#N/A</v></c></row>"#;
    samples::xlsx(
        &[(r#"name="Costs""#, rows), (r#"name="Old" state="hidden""#, other), (r#"name="Q&amp;A""#, other)],
        strings,
        "",
    )
}

#[tokio::test]
async fn a_workbook_is_cited_by_sheet_and_columns_and_a_value_stays_in_its_column() {
    let extracted = read("a.xlsx", workbook()).await;
    assert_eq!(
        outline(&extracted),
        [("Costs > Item, Cost, Count", "Item\tCost\tCount\nTea green\t\t10^3\n\t7\tTRUE"), ("Q&A > #N/A", "#N/A")]
    );
    assert_eq!(extracted.unread, Unread { formulas: 1, ..Unread::default() });
}

#[tokio::test]
async fn a_number_is_read_as_its_format_shows_it() {
    for (id, code, value, shown) in [
        (0, "", "0.30000000000000004", "0.3"),
        (0, "", "4006381333931", "4006381333931"),
        (9, "", "0.15", "15%"),
        (14, "", "45351", "2024-02-29"),
        (20, "", "0.5", "12:00"),
        (164, "00000", "1067", "01067"),
        (164, "#,##0.00\\ &quot;€&quot;", "1250", "1,250.00 €"),
        (164, "d mmmm yyyy", "45351", "29 February 2024"),
        (164, "0,,&quot;M&quot;", "1950000", "2M"),
        (164, "#,##0,", "999999", "1,000"),
        (2, "", "1.005", "1.01"),
        (1, "", "123456789012345", "123456789012345"),
        (22, "", "45351.999999999", "2024-03-01 00:00"),
        (164, "# ?/?", "1.5", "1 1/2"),
    ] {
        let format =
            if code.is_empty() { String::new() } else { format!(r#"<numFmt numFmtId="{id}" formatCode="{code}"/>"#) };
        let styles =
            format!(r#"{format}<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf numFmtId="{id}"/></cellXfs>"#);
        let file =
            samples::xlsx(&[(r#"name="A""#, &format!(r#"<row><c s="1"><v>{value}</v></c></row>"#))], "", &styles);
        assert_eq!(text("a.xlsx", file).await, shown);
    }
}

#[tokio::test]
async fn a_long_sheet_is_divided_into_whole_rows_and_a_far_cell_costs_little() {
    let row = r#"<row><c><v>123456789</v></c><c r="XFD1"><v>1</v></c></row>"#;
    let extracted = read("a.xlsx", samples::xlsx(&[(r#"name="A""#, &row.repeat(100))], "", "")).await;
    assert_eq!(extracted.sections.len(), 5);
    assert!(outline(&extracted).iter().all(|(_, rows)| rows.starts_with("123456789\t") && rows.ends_with("\t1")));
}

pub fn presentation() -> Vec<u8> {
    let shape =
        |properties: &str, runs: &str| format!("<p:sp><p:nvSpPr>{properties}</p:nvSpPr><a:p>{runs}</a:p></p:sp>");
    let run = |text: &str| format!("<a:r><a:t>{text}</a:t></a:r>");
    let first = [
        shape("", &format!(r#"{}<a:r><a:rPr baseline="30000"/><a:t>9</a:t></a:r>"#, run("10"))),
        shape(r#"<p:ph type="title"/>"#, &run("Growth")),
        shape(r#"<p:cNvPr hidden="1"/>"#, &run("no")),
        shape(r#"<p:cNvPr/><p:ph type="sldNum"/>"#, &run("1")),
    ];
    let cell = |text| format!("<a:tc><a:p>{}</a:p></a:tc>", run(text));
    let table = format!("<a:tbl><a:tr>{}{}</a:tr></a:tbl>", cell("a"), cell("b"));
    samples::pptx(&[("", &first.concat()), (r#"show="0""#, &shape("", &run("no"))), ("", "<p:pic/>"), ("", &table)])
}

#[tokio::test]
async fn a_presentation_is_cited_by_slide_and_title() {
    let extracted = read("a.pptx", presentation()).await;
    assert_eq!(outline(&extracted), [("Growth", "10^9\nGrowth"), ("", "a\tb")]);
    assert_eq!(pages(&extracted), [Some(1), Some(4)]);
    assert_eq!(extracted.unread, Unread { picture_pages: 1, ..Unread::default() });
}
