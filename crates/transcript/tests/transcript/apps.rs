use custody_transcript::Dropped;
use serde_json::json;

use crate::{answer, outline, read, samples};

#[test]
fn claudes_export_keeps_edits_tools_and_the_text_of_attachments() {
    let transcript = read(&json!([samples::claude()]).to_string());
    let expected = [
        "User(): Wich soil?",
        r#"^ User(): Which soil? [attachment {"name":"ph.txt","text":"pH 6"}]"#,
        r#"call imported-call-1 search {"q":"soil"}"#,
        "Failed imported-call-1 none",
        "Assistant(): Loam.",
    ];
    assert_eq!(outline(&transcript), expected);
    let dropped = Dropped { reasoning_blocks: 1, reasoning_bytes: 3, attachments: 1, other: 1, ..Dropped::default() };
    assert_eq!((transcript.dropped, &*transcript.about.title), (dropped, "Soil"));
    assert_eq!(outline(&read(&samples::claude()["chat_messages"].to_string())), expected);
}

#[test]
fn open_webui_keeps_its_branches_and_the_calls_in_its_text() {
    let transcript = read(&json!([samples::open_webui()]).to_string());
    let expected = [
        "User(): How much sun?",
        "Assistant(): Plenty.",
        "^0 Assistant(): Looking.",
        r#"call t sun {"d": 1}"#,
        "Succeeded t 6 < 8",
        "Assistant(): Six hours.",
    ];
    assert_eq!(outline(&transcript), expected);
    assert_eq!(
        (answer(&transcript, 5), transcript.dropped.reasoning_blocks, transcript.about.pinned),
        (("m", 8, 3), 2, true)
    );
}

#[test]
fn details_are_reasoning_in_any_list_of_messages_unless_they_are_code() {
    let answer =
        |text: &str| outline(&read(&json!({"messages": [{"role": "assistant", "content": text}]}).to_string()));
    let details = "<details type=\"reasoning\">\n<summary>Thought</summary>\n> hm\n</details>\n";
    assert_eq!(answer(&format!("{details}Yes.")), ["Assistant(): Yes."]);
    assert_eq!(answer("Yes.\n<details type=\"reasoning\" done=\"false\">\n> cut sh"), ["Assistant(): Yes."]);
    for kept in [format!("```html\n{details}```"), "<details type=\"note\">More</details>".to_owned()] {
        assert_eq!(answer(&kept), [format!("Assistant(): {kept}")]);
    }
}

#[test]
fn librechat_is_read_alike_as_a_tree_and_as_a_list() {
    let tree = samples::librechat();
    let mut root = tree["messagesTree"][0].clone();
    let replies = root.as_object_mut().unwrap().remove("children").unwrap();
    let list = json!({"conversationId": "c4", "messages": [root, replies[0], replies[1]]});
    let under_messages = json!({"conversationId": "c4", "messages": tree["messagesTree"]});
    for file in [tree, list, under_messages] {
        let transcript = read(&file.to_string());
        let expected = [
            "User(): Last frost?",
            "Assistant(): April.",
            "^0 call t frost {}",
            "Succeeded t May",
            "Assistant(): May.",
        ];
        assert_eq!(outline(&transcript), expected);
        assert_eq!((answer(&transcript, 4).0, transcript.entries[4].entry.token_count), ("m", Some(12)));
        assert_eq!(transcript.dropped.reasoning_blocks, 2);
    }
}

#[test]
fn sharegpt_has_its_system_prompt_and_its_tools() {
    let expected = [
        "System(): be brief",
        "User(): Seeds?",
        r#"call imported-call-1 stock {"n":1}"#,
        "Succeeded imported-call-1 12",
        "Assistant(): Twelve.",
    ];
    assert_eq!(outline(&read(&json!([samples::sharegpt()]).to_string())), expected);
}

#[test]
fn ai_studio_drops_thoughts_and_joins_what_was_streamed() {
    let prompt = samples::ai_studio();
    let transcript = read(&prompt.to_string());
    let expected = [
        "System(): be brief",
        "User():  <https://drive.google.com/open?id=d1>",
        "User(): Name it",
        "Assistant(): A fern.",
    ];
    assert_eq!(outline(&transcript), expected);
    assert_eq!((answer(&transcript, 3).0, transcript.dropped.reasoning_blocks), ("models/m", 1));
    assert_eq!(outline(&read(&prompt["chunkedPrompt"]["chunks"].to_string())), expected[1..]);
}
