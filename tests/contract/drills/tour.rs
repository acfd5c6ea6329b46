use custody_tests::*;

#[tokio::test]
async fn the_tour_passes_its_own_checks_and_leaves_the_fleet_up() -> Result<()> {
    let fleet = Fleet::own().await?;
    fleet.down().await?;

    let mut tour = tokio::process::Command::new("../demo/tour.sh");
    tour.arg(program()).env("CUSTODY_DIR", fleet.dir()).env("XDG_STATE_HOME", fleet.dir().join("state"));
    let tour = tour.output().await?;

    assert!(
        tour.status.success(),
        "{}{}",
        String::from_utf8_lossy(&tour.stdout),
        String::from_utf8_lossy(&tour.stderr)
    );
    assert!(fleet.status().iter().all(|status| status.pid.is_some()));
    Ok(())
}
