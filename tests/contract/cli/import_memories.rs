//! `custody memory import`, of a file that mem0 exported.

use custody_tests::*;
use serde_json::{Value, json};

use super::shell::Shell;

impl Shell {
    async fn import_mem0(&self, options: &str) -> Result<Value> {
        let export = json!({ "results": [
            { "memory": "Grows basil", "user_id": "first" },
            { "memory": "Is away in June", "user_id": "first", "expiration_date": "2024-06-30" },
            { "memory": "Keeps bees", "user_id": "second" },
        ] });
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, export.to_string())?;
        Ok(self.run(&format!("memory import {} {options}", file.path().display())).await?.remove(0))
    }

    async fn remembered(&self, member: &str) -> Result<Vec<Value>> {
        let memories = self.run(&format!("memory list --own --as {member}")).await?;
        Ok(memories.iter().map(|memory| memory["text"].clone()).collect())
    }
}

#[tokio::test]
async fn the_memories_of_several_users_do_not_land_in_one_members() -> Result<()> {
    let shell = Shell::new().await?;
    for (options, cause) in [("", "the memories of 2 users"), (" --map first=designer", "memory 3, on line 1")] {
        let refusal = shell.import_mem0(&format!("--own --as designer{options}")).await.unwrap_err().to_string();
        assert!(refusal.contains(cause) && !refusal.contains("second"), "{refusal}");
    }
    assert!(shell.remembered("designer").await?.is_empty());

    shell.import_mem0("--own --as designer --user second").await?;
    assert_eq!(shell.remembered("designer").await?, ["Keeps bees"]);
    Ok(())
}

#[tokio::test]
async fn a_mapping_saves_each_users_memories_once_and_an_expired_one_stays_expired() -> Result<()> {
    let shell = Shell::new().await?;
    let options = "--own --map first=designer --map second=engineer";

    assert_eq!(shell.import_mem0(options).await?, json!({ "imported": 2, "already_saved": 0, "expired": 1 }));
    assert_eq!(shell.import_mem0(options).await?, json!({ "imported": 0, "already_saved": 2, "expired": 1 }));

    assert_eq!(shell.remembered("designer").await?, ["Grows basil"]);
    assert_eq!(shell.remembered("engineer").await?, ["Keeps bees"]);
    Ok(())
}
