use serde_json::{Value, json};

use crate::{read, refusal};

fn file(time: impl Into<Value>) -> String {
    json!({"role": "user", "content": "hi", "created_at": time.into()}).to_string()
}

fn time(spelling: impl Into<Value>) -> Option<String> {
    read(&file(spelling)).entries[0].entry.occur_time.map(|time| time.to_string())
}

#[test]
fn usual_spellings_give_the_same_instant() {
    let spellings = [
        "2023-05-18T13:56:00Z",
        "2023-05-18T15:56:00+02:00",
        "2023-05-18T08:56:00.000-0500",
        "2023-05-18T13:56",
        "2023-05-18 15:56:00+02",
        "2023-05-18 13:56:00 UTC",
        "2023-05-18 13:56:00,000",
        "2023/05/18 13:56",
        "20230518T135600Z",
        "Thu, 18 May 2023 13:56:00 GMT",
        "Thu May 18 2023 09:56:00 GMT-0400 (Eastern Daylight Time)",
        "Thu May 18 13:56:00 2023",
        "May 18th, 2023 at 1:56 PM",
        "1:56 pm on 18 May, 2023",
        "18.05.2023 13:56",
        "5/18/2023, 1:56:00\u{202f}PM",
        "1684418160",
    ];
    let numbers = [json!(1_684_418_160), json!(1_684_418_160_000_u64), json!(1_684_418_160_000_000_000_u64)];
    for spelling in spellings.map(Value::from).into_iter().chain(numbers) {
        assert_eq!(time(spelling.clone()).as_deref(), Some("2023-05-18T13:56:00Z"), "{spelling}");
    }
    assert_eq!(time(1_684_418_160.25).as_deref(), Some("2023-05-18T13:56:00.250Z"));
}

#[test]
fn a_date_alone_is_midnight_and_a_blank_is_no_time() {
    for spelling in ["2023-09-09", "20230909", "9/9/2023", "9 Sept 2023", "September 9, 2023"] {
        assert_eq!(time(spelling).as_deref(), Some("2023-09-09T00:00:00Z"), "{spelling}");
    }
    assert_eq!([time(""), time(Value::Null)], [None, None]);
}

#[test]
fn an_ambiguous_or_impossible_time_is_refused_with_the_cause() {
    let cases = [
        ("03/04/2023", "day and month"),
        ("18/05/23", "two digits"),
        ("2025", "could be a year"),
        ("2023-05-18 13:56 CST", "abbreviation"),
        ("2023-02-30", "unreadable"),
        ("2023-05-18 25:00", "unreadable"),
        ("0000-01-01T00:00:00Z", "unreadable"),
        ("昨日", "unreadable"),
    ];
    for (spelling, cause) in cases {
        assert!(refusal(&file(spelling)).contains(cause), "{spelling}");
    }
}
