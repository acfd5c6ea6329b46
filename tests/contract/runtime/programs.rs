//! The five programs that the images ship.

use std::fs;

use custody_tests::{library::Shelves, *};

#[tokio::test]
async fn each_services_own_program_migrates_and_serves() -> Result<()> {
    let fleet = Fleet::of_service_programs().await?;
    for service in Service::ALL {
        let pid = fleet.pid(Process::Service(service, 0)).expect("it should be running");
        assert_eq!(fs::read_link(format!("/proc/{pid}/exe"))?, service_program(service.name()).canonicalize()?);
    }
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(&fleet).await?;

    // The journal
    owner.say(chat, "the launch moved").await?;
    assert!(owner.texts(chat).await?.contains(&"the launch moved".to_owned()));

    // Retrieval, which runs its own program again to parse a document
    owner.document("pets.txt", "a quokka").await?;
    assert_eq!(owner.found(library::query("quokka")).await?, ["a quokka"]);

    // Sandbox-snapshot
    sandbox.write("notes", "a wombat")?;
    sandbox.save().await?;
    sandbox.check_latest().await?;

    // The broker
    assert_eq!(desk::Desk::new(&fleet).await?.call("getItem", desk::ITEM).await?.status, 200);

    // Audit. This fails unless an event arrives.
    tenant.events(Default::default(), 1).await?;
    Ok(())
}
