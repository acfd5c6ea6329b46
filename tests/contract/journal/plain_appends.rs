//! The appends that are decided without locks, and the indexing work that appends share.

use custody_tests::{entry::*, *};

#[tokio::test]
async fn a_plain_append_needs_no_transaction_unless_it_is_a_repeat_or_the_isolation_is_stricter() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&["first"]).await?;
    let request = pb::AppendEntriesRequest { request_id: "once".into(), ..append(&chat, [message("second")]) };
    // Only a transaction of the service's has this timeout.
    let in_a_transaction = "current_setting('idle_in_transaction_session_timeout') <> '0'";
    fleet.poison("INSERT ON journal.entries", in_a_transaction).await?;

    // A busy machine can make it wait for a lock, and so fall back on a transaction.
    let made = eventually("it is appended", async || Ok(owner.append_entries(request.clone()).await.ok())).await?;

    assert_eq!(owner.append_entries(request).await?, made);
    assert!(owner.append(&chat, [retraction(1)]).await.is_err());
    fleet.sql("ALTER ROLE custody_journal SET default_transaction_isolation = 'repeatable read'").await?;
    fleet.restart_with(Service::Journal, "").await?;
    assert!(owner.append(&chat, [message("third")]).await.is_err());
    fleet.cure().await?;
    owner.append(&chat, [message("third")]).await?;
    assert_eq!(owner.texts(&chat).await?, ["first", "second", "third"]);
    Ok(())
}

#[tokio::test]
async fn the_facts_of_an_append_no_longer_stand_after_any_change_that_could_decide_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat_with("guest", Role::Contributor, &["hello"]).await?;
    let mut database = fleet.sql_as("custody_journal").await?;
    sqlx::query("SET search_path = journal").execute(&mut database).await?;

    for change in ["nothing", "an entry", "a role", "a deletion"] {
        let read = "SELECT format('ARRAY[%L::uuid], ARRAY[%s], ARRAY[%s::bigint], ARRAY[%s], %s', member, role, head, profile, revision)
                    FROM unlocked_standings($1::uuid, '{guest}', ARRAY[$2::uuid])";
        let facts: String = sqlx::query_scalar(read).bind(&tenant.id).bind(&chat).fetch_one(&mut database).await?;
        match change {
            "an entry" => _ = owner.append(&chat, [message("more")]).await?,
            "a role" => _ = owner.share_conversation(&chat, "guest", Role::Viewer).await?,
            "a deletion" => owner.delete_conversation(&chat).await?,
            _ => {}
        }
        let check = format!("SELECT still_stand($1::uuid, '{{}}', '{{guest}}', ARRAY[$2::uuid], {facts})");
        let check = sqlx::query_scalar(sqlx::AssertSqlSafe(check));
        let stand: bool = check.bind(&tenant.id).bind(&chat).fetch_one(&mut database).await?;
        assert_eq!(stand, change == "nothing", "{change}");
    }
    Ok(())
}

#[tokio::test]
async fn the_next_append_of_a_burst_goes_by_what_has_changed_since_the_last() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let [owner, guest] = ["owner", "guest"].map(|subject| tenant.member(subject));
    let elsewhere = fleet.second_journal().await?.member(&tenant.name, "guest")?;
    let chat = owner.chat_with("guest", Role::Contributor, &[]).await?;
    let say = async |member: &Member| {
        member.append(&chat, [message("hello")]).await.map(|made| made.head).map_err(|error| error.reason())
    };

    assert_eq!([say(&guest).await, say(&elsewhere).await, say(&guest).await, say(&guest).await], [1, 2, 3, 4].map(Ok));
    tenant.set_suspended("guest", true).await?;
    assert_eq!(say(&guest).await, Err(Some(Reason::MemberSuspended)));
    tenant.set_suspended("guest", false).await?;
    assert_eq!(say(&guest).await, Ok(5));
    owner.share_conversation(&chat, "guest", Role::Viewer).await?;
    assert_eq!(say(&guest).await, Err(Some(Reason::ParticipantRoleTooLow)));
    Ok(())
}

#[tokio::test]
async fn appends_share_indexing_work_only_until_it_is_claimed() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    fleet.stop(RETRIEVAL).await?;
    let chat = owner.chat(&[]).await?;
    let work = "SELECT count(*) FROM journal.outbox WHERE consumer = 'retrieval'";
    let say_twice = async |text| {
        owner.append(&chat, [message(text)]).await?;
        owner.append(&chat, [message(text)]).await?;
        fleet.select(work).await
    };

    assert_eq!(say_twice("ferry").await?, ["1"]);
    fleet.sql("UPDATE journal.outbox SET available_at = now() WHERE consumer = 'retrieval'").await?;
    assert_eq!(say_twice("harbour").await?, ["2"]);

    fleet.start(RETRIEVAL).await?;
    tenant.indexed().await?;
    assert_eq!(owner.find("ferry harbour").await?.len(), 4);
    Ok(())
}
