//! Mistakes that must not compile.
//!
//! Each case is two doc tests that differ in one statement. The right one must compile, which shows that the wrong one
//! fails because of that statement.

macro_rules! case {
    ($name:ident, given: $given:literal, right: $right:literal, wrong: $wrong:literal) => {
        #[doc = concat!("```no_run\n", case!(@program $given, $right), "```")]
        #[doc = concat!("```compile_fail\n", case!(@program $given, $wrong), "```")]
        mod $name {}
    };
    // The journal's permit is private to its crate, so its file is compiled here, in a module of the same name.
    (@program $given:literal, $statement:literal) => {
        concat!(
            "mod access {\n#[path = \"",
            env!("CARGO_MANIFEST_DIR"),
            "/../services/journal/src/access/permit.rs\"] mod permit;\n",
            "pub use permit::*;\npub struct OwnItem { pub id: u8 }\npub struct ReadableItem;\n}\n",
            "use access::*;\n",
            "use custody_runtime::{input::{ids::*, redaction::*}, peers::journal::{self, OwnRecords, OwnWorkspace}};\n",
            "use custody_runtime::{call::caller::Principal, store::{Tx, requests::*, sql}};\n",
            "async fn case(",
            $given,
            ") {\n",
            $statement,
            "\n}\nfn main() {}\n"
        )
    };
}

case!(only_access_makes_a_permit,
    given: "tx: Tx, member: MemberId, given: Permit<OwnItem, Write>",
    right: "let _: Permit<OwnItem, Write> = given;",
    wrong: "let _: Permit<OwnItem, Write> = Permit::new(tx, member, OwnItem { id: 1 });"
);

case!(a_permit_cannot_be_turned_to_another_resource,
    given: "mut permit: Permit<OwnItem, Write>",
    right: "_ = permit.id;",
    wrong: "permit.id = 2;"
);

case!(a_permit_to_read_cannot_write,
    given: "read: Permit<OwnItem, Read>, write: Permit<OwnItem, Write>, attempt: Attempt",
    right: "write.once(attempt, async |_, _| Ok(Done::default())).await;",
    wrong: "read.once(attempt, async |_, _| Ok(Done::default())).await;"
);

case!(a_permit_to_read_cannot_commit_through_its_transaction,
    given: "mut read: Permit<OwnItem, Read>",
    right: "read.tx().tenant();",
    wrong: "read.tx().commit().await;"
);

case!(a_readers_permit_is_not_an_owners,
    given: "reader: Permit<ReadableItem, Write>, owner: Permit<OwnItem, Write>, attempt: Attempt",
    right: "owner.once(attempt, async |_: &mut Tx, _: &OwnItem| Ok(Done::default())).await;",
    wrong: "reader.once(attempt, async |_: &mut Tx, _: &OwnItem| Ok(Done::default())).await;"
);

case!(text_redacted_for_one_boundary_is_not_taken_for_another,
    given: "redactor: Redactor, store: fn(Redacted<Derived>)",
    right: "store(redactor.derived.redact(\"text\"));",
    wrong: "store(redactor.authored.redact(\"text\"));"
);

case!(a_string_is_not_taken_for_redacted_text,
    given: "redactor: Redactor, store: fn(Redacted<Derived>)",
    right: "store(redactor.derived.redact(\"text\").into());",
    wrong: "store(String::from(\"text\").into());"
);

case!(an_id_is_taken_only_where_postgresql_expects_a_uuid,
    given: "tenant: TenantId",
    right: "sql::query!(\"SELECT FROM set_config('custody.tenant', $1::uuid::text, true), admit($1)\", tenant);",
    wrong: "sql::query!(\"SELECT FROM pg_advisory_xact_lock($1)\", tenant);"
);

case!(another_service_cannot_write_with_a_permit_to_read,
    given: "read: journal::Permit<OwnRecords, journal::Read>, write: journal::Permit<OwnRecords, journal::Write>",
    right: "write.begin().await;",
    wrong: "read.begin().await;"
);

case!(another_service_cannot_commit_around_its_permits_checks,
    given: "write: journal::Permit<OwnRecords, journal::Write>",
    right: "write.begin().await.unwrap().commit().await;",
    wrong: "Tx::commit(*write.begin().await.unwrap()).await;"
);

case!(only_the_journals_answer_makes_another_services_permit,
    given: "write: journal::Permit<OwnRecords, journal::Write>, allowed: journal::Allowed",
    right: "let _: journal::Permit<OwnRecords, journal::Write> = write;",
    wrong: "let _: journal::Permit<OwnRecords, journal::Write> = journal::Permit::new(allowed, OwnRecords);"
);

case!(a_permit_to_write_is_not_one_to_manage,
    given: "journal: journal::Journal, caller: Principal, delete: fn(journal::Permit<OwnWorkspace, journal::Manage>)",
    right: "delete(journal.to_manage_workspace(&caller, \"id\").await.unwrap());",
    wrong: "delete(journal.to_save_workspace(&caller, \"id\").await.unwrap());"
);
