use crate::*;

pub const WITH_ATTACHMENTS: &str = "From: =?ISO-8859-1?Q?J=F6rg?= <j@example.com>
Subject: =?UTF-8?B?w5xiZXI=?=
Content-Type: multipart/mixed; boundary=outer

--outer
Content-Type: multipart/alternative; boundary=inner

--inner
Content-Type: text/plain

View this in a browser.
--inner
Content-Type: text/html; charset=windows-1252
Content-Transfer-Encoding: quoted-printable

<title>no</title><p>Sch=F6ne Gr=FC=
=DFe</p>
--inner--
--outer
Content-Type: application/octet-stream
Content-Disposition: attachment; filename=prices.csv
Content-Transfer-Encoding: base64

aXRlbSxjb3N0CnRlYSwy
--outer
Content-Type: image/png
Content-ID: <logo>
Content-Transfer-Encoding: base64

iVBORw0KGgoAAA==
--outer
Content-Type: image/png
Content-Disposition: attachment; filename=scan.png
Content-Transfer-Encoding: base64

iVBORw0KGgoAAA==
--outer
Content-Type: message/rfc822

Subject: Earlier

First offer
--outer--
";

#[tokio::test]
async fn a_message_gives_its_headers_the_body_that_is_shown_and_its_attachments() {
    for line_end in ["\n", "\r\n"] {
        let extracted = read("a.eml", WITH_ATTACHMENTS.replace('\n', line_end)).await;
        assert_eq!(
            outline(&extracted),
            [
                ("Über", "From: Jörg <j@example.com>\nSubject: Über\nSchöne Grüße"),
                ("prices.csv > item, cost", "item,cost\ntea,2"),
                ("Earlier", "Subject: Earlier\nFirst offer"),
            ]
        );
        assert_eq!(extracted.unread, Unread { parts: 1, ..Unread::default() });
    }
}

#[tokio::test]
async fn a_part_is_decoded_as_a_file_would_be_and_an_empty_one_gives_way() {
    assert_eq!(
        text("a.eml", "Subject: A\nContent-Type: text/plain; charset=us-ascii\n\nGrüße").await,
        "Subject: A\nGrüße"
    );
    let choice = "Subject: A\nContent-Type: multipart/alternative; boundary=b\n\n--b\n\nHi\n--b\nContent-Type: text/html\n\n<p>\n--b--";
    assert_eq!(text("a.eml", choice).await, "Subject: A\nHi");
    let mail =
        "Subject: A\nContent-Type: text/plain\nContent-Transfer-Encoding: quoted-printable\n\nSch=F6ne Gr=FC=DFe";
    assert_eq!(text("a.eml", mail).await, "Subject: A\nSchöne Grüße");
}

#[tokio::test]
async fn a_mailbox_is_divided_by_message() {
    let message = |subject| format!("From a@example.com Mon Jan  5 10:00:00 2026\nSubject: {subject}\n\nHello\n\n");
    assert_eq!(headings(&read("a.mbox", message("One") + &message("Two")).await), ["One", "Two"]);
}

#[tokio::test]
async fn messages_inside_messages_are_read_to_a_depth_and_then_counted() {
    let nested = "Subject: Fwd\nContent-Type: message/rfc822\n\n".repeat(50) + "Subject: Core\n\nHello";
    let extracted = read("a.eml", nested).await;
    assert_eq!((extracted.sections.len(), extracted.unread.parts), (5, 1));
    assert_eq!(failure("a.eml", "Not a message at all").await, Failure::Malformed);
}
