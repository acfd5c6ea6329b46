use custody_tests::*;
use serde_json::Value;

#[tokio::test]
async fn an_administrator_sets_retention_holds_a_chat_and_erases_a_member() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let run = async |line: &str| {
        fleet.run(&Vec::from_iter(line.split(' ').chain(["--tenant", &tenant.name, "--as", "admin"]))).await
    };
    let id = |rows: Vec<Value>| rows[0]["id"].as_str().unwrap().to_owned();
    let chat = tenant.member("leaver").chat(&["one", "two"]).await?;
    let old = tenant.admin().chat(&[]).await?;

    let windows = "retention set Conversations=90D traces=12h --forbid-chat-deletion on";
    assert!(run(windows).await.unwrap_err().to_string().contains("--propose"));
    let asked = id(run(&format!("{windows} --propose")).await?);
    assert_eq!(
        run(&format!("order show {asked}")).await?[0]["change"]["retention_policy"]["seconds"]["traces"],
        12 * 3600
    );
    run("member appoint second").await?;
    assert!(run(&format!("order approve {asked}")).await.is_err());
    run(&format!("order approve {asked} --operator")).await?;
    let policy = run("retention show").await?.remove(0);
    assert_eq!([&policy["seconds"]["conversations"], &policy["seconds"]["traces"]], [90 * 86_400, 12 * 3600]);
    for (window, cause) in [("chats=1d", "the windows are"), ("runs=6M", "minutes or months"), ("runs", "NAME=TIME")] {
        assert!(run(&format!("retention set {window}")).await.unwrap_err().to_string().contains(cause), "{window}");
    }
    fleet
        .sql(&format!("UPDATE journal.conversations SET update_time = now() - interval '1 year' WHERE id = '{old}'"))
        .await?;
    let preview = id(run("retention cleanup").await?);
    tenant.admin().get_conversation(&old).await?;
    run(&format!("retention cleanup --apply --preview {preview}")).await?;
    assert_eq!(tenant.admin().get_conversation(&old).await.reason(), Reason::ConversationNotFound);

    let hold = id(run(&format!("hold place --chat {chat} --reference CASE-1")).await?);
    assert_eq!(run("hold list").await?[0]["target_id"], chat);
    let entries = id(run(&format!("erasure plan --chat {chat} --entries 2")).await?);
    assert!(
        run(&format!("erasure approve {entries} --operator")).await.unwrap_err().to_string().contains("legal hold")
    );
    let release = id(run(&format!("hold release {hold} --propose")).await?);
    fleet.run(&["order", "approve", &release, "--tenant", &tenant.name, "--as", "second"]).await?;
    assert_eq!(run("order list").await?[0]["kind"], "release");
    tenant.member("leaver").share_conversation(&chat, "heir", Role::Viewer).await?;

    let erasure = id(run("erasure plan --member leaver --reference TICKET-7").await?);
    assert!(run(&format!("erasure approve {erasure}")).await.unwrap_err().to_string().contains("ask an operator"));
    let passing = run("member pass-on leaver --to heir --propose").await?;
    assert_eq!(passing[0]["change"]["passing"]["to"], "heir");
    assert_eq!(run("member pass-on leaver --to heir --operator").await?[0]["passed"][0], chat);
    run(&format!("erasure approve {erasure} --operator")).await?;
    assert_eq!(run(&format!("erasure wait {erasure}")).await?[0]["state"], "complete");
    assert_eq!(run(&format!("erasure receipt {erasure}")).await?[0]["reference"], "TICKET-7");
    fleet
        .sql(&format!(
            "UPDATE journal.orders SET receipt = replace(receipt, 'TICKET-7', 'TICKET-8') WHERE id = '{erasure}'"
        ))
        .await?;
    assert!(
        run(&format!("erasure receipt {erasure}"))
            .await
            .unwrap_err()
            .to_string()
            .contains("not the one that the trail anchors")
    );
    Ok(())
}
