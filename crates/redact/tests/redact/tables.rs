//! Tables of passwords that have irregular rows.

use crate::{SECRET, assert_marks};

#[test]
fn an_irregular_row_hides_no_later_password() {
    let rows = [
        "shop,kim,«Lemur8!vd»,\"first, line\n\nthird \"\"line\"\"\"",
        "\"shop\nabroad\",kim,«Lemur8!vd»,",
        "shop,kim,«Lemur8!vd»,note,extra",
        "shop,Lee, Kim,«Lemur8!vd»,note",
        "shop,kim,«Lemur8!vd»",
        "shop 5\" disks,kim,«Lemur8!vd»,",
        "shop,kim,«Lemur8!vd»,\"never closed",
        "",
        "# closed accounts",
        "# moved\nshop,kim,«Lemur8!vd»",
    ];
    let table = |row| format!("site,user,password,note\n{row}\nbank,lee,«Quail5#tz»,\nmail,sam,«Egret2$kp»,old\n");
    assert_marks(SECRET, rows.map(table));
}

#[test]
fn other_kinds_of_table_go_on_too() {
    assert_marks(
        SECRET,
        [
            "user\tpassword\tnote\nkim\t«Lemur8!vd»\t\"one\ntwo\n3\n4\n5\n6\"\nlee\t«Quail5#tz»\nsam\t«marzipan»\told",
            "| user | password |\n|---|---|\n| kim | «Lemur8!vd» |\nwrapped\n| lee | «Quail5#tz» |",
        ],
    );
}

#[test]
fn what_follows_a_table_is_not_read_as_its_rows() {
    let later = [
        "\nitem,code\nlamp,AB12345x",
        "\nThanks, team2031",
        "one\ntwo\nthree\nfour\nlamp,AB12345x",
        "```\nlamp,AB12345x",
        "password,host,port\n«Quail5#tz»,server01,1",
    ];
    assert_marks(SECRET, later.map(|later| format!("user,password\nkim,«Lemur8!vd»\n{later}")));
}
