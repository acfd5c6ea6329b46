use custody_proto::retrieval::v1::SearchMode;
use custody_tests::{memory::*, *};

#[tokio::test]
async fn a_word_is_found_in_another_form_or_spelling() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let cases: [(&str, &[&str]); 9] = [
        ("Die Bücher liegen in den Häusern an der Seestraße.", &["Seestrasse", "Haus", "Buch"]),
        ("Мы отправили письмо директору.", &["письма", "директор"]),
        ("قرأت الرسالة مع أسامة", &["رسالة", "اسامة"]),
        ("لَعِبَ الوَلَدُ", &["الولد"]),
        ("लड़कियाँ सड़क पर हैं", &["लड़की", "सडक"]),
        ("Flights to Wrocław and Bodø", &["Wroclaw", "Bodo"]),
        ("Her e-mail needs Wi-Fi", &["email", "wifi"]),
        ("We sold 34,700 units", &["34700"]),
        ("The parser is in C++ now", &["C++"]),
    ];
    // Each has a chat of its own, so that none gains from its neighbours.
    for text in cases.iter().map(|(text, _)| *text).chain(["Plan C failed."]) {
        owner.searchable(&owner.chat(&[text]).await?).await?;
    }
    for (text, queries) in cases {
        for query in queries {
            assert_eq!(owner.find(query).await?.first().map(String::as_str), Some(text), "{query}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn words_decide_where_the_model_does_not_know_the_script() -> Result<()> {
    let memories = Project::shared().await?.memories;
    let cases = [
        ("يغادر القطار المحطة في الساعة السابعة صباحا كل يوم", "متى يغادر القطار؟"),
        ("سعر التذكرة عشرون دينارا للكبار", "كم سعر التذكرة؟"),
        ("متى ستعود؟ كم الساعة؟ أين أنت؟", "ستعود"),
        ("يقع المتحف بجانب الحديقة العامة في وسط المدينة القديمة", "أين يقع المتحف؟"),
        ("बैठक सोमवार को दस बजे नए दफ़्तर में शुरू होगी", "बैठक कब है?"),
        ("किराया हर महीने की पहली तारीख को देना होता है", "किराया कब देना है?"),
    ];
    memories.add(cases.map(|(text, _)| text)).await?;
    memories.wait_until_searchable().await?;
    for (text, query) in cases {
        assert_eq!(memories.found(ask(query, SearchMode::Hybrid)).await?[0], text);
    }
    Ok(())
}
