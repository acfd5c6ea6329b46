use std::{collections::BTreeSet, fs};

use custody_tests::{memory::*, *};

#[tokio::test]
async fn a_model_that_is_added_or_changed_embeds_everything_again_by_itself() -> Result<()> {
    let fleet = Fleet::own().await?;
    let Project { tenant, memories, .. } = Project::new(&fleet).await?;
    memories.add(["Invoices are due on Friday.", "My puppy needs a vet."]).await?;
    eventually("the scope waits for a model", async || {
        Ok((fleet.select("SELECT model FROM retrieval.scopes").await? == ["none"]).then_some(()))
    })
    .await?;
    // The same network with a line end after its vocabulary is another model, which must say how it is run.
    let usual = custody_local_fleet::install_model(None).await?;
    let other = tempfile::tempdir()?;
    fs::copy(usual.join("model.onnx"), other.path().join("model.onnx"))?;
    fs::write(other.path().join("tokenizer.json"), fs::read_to_string(usual.join("tokenizer.json"))? + "\n")?;
    let refused = fleet.run(&["up", "--model", &other.path().to_string_lossy()]).await.unwrap_err();
    assert!(format!("{refused:#}").contains("there is no 1_Pooling/config.json"), "{refused:#}");
    fs::create_dir(other.path().join("1_Pooling"))?;
    fs::write(other.path().join("1_Pooling/config.json"), r#"{"pooling_mode_mean_tokens": true}"#)?;
    fs::write(other.path().join("README.md"), "It needs no prefix.")?;

    let mut models = Vec::new();
    for folder in [&*usual, other.path()] {
        fleet.run(&["up", "--model", &folder.to_string_lossy()]).await?;
        assert_eq!(memories.find("puppy").await?, ["My puppy needs a vet."]);
        tenant.indexed().await?;
        assert_eq!(memories.found(ask("sick dog", SearchMode::Hybrid)).await?[0], "My puppy needs a vet.");
        models.extend(BTreeSet::from_iter(fleet.vectors("true").await?.into_iter().map(|(model, _)| model)));
    }
    assert!(models.len() == 2 && models[0] != models[1], "{models:?}");
    Ok(())
}
