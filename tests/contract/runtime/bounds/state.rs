use custody_tests::{run::Room, state::put, *};

use super::{Bound, try_each};
use crate::runtime::{
    limits::sized,
    pocket::{read, write},
};

const BOUNDS: &[Bound] = &[
    ("a write's puts", 1000, 1001, "limits.batch_entries"),
    ("a write's deletions", 1000, 1001, "limits.batch_entries"),
    ("a write's dependencies", 1000, 1001, "limits.batch_entries"),
    ("a read's keys", 1000, 1001, "limits.batch_entries"),
    ("a record", 2 << 20, (2 << 20) + 1, "limits.entry_bytes"),
    ("a block's lifetime", 1, 0, "from one second"),
];

#[tokio::test]
async fn private_state_takes_each_bound_and_refuses_one_past_it() -> Result<()> {
    let Room { tenant, owner, chat, .. } = &Room::new(Fleet::shared().await?).await?;
    try_each(BOUNDS, async |name, value| {
        let keys = || Vec::from_iter((0..value).map(|at| at.to_string()));
        match name {
            "a write's puts" => {
                _ = owner.write_state(write(chat, Vec::from_iter(keys().iter().map(|key| put(key, "a"))))).await?
            }
            "a write's deletions" => {
                _ = owner.write_state(pb::WriteStateRequest { delete_keys: keys(), ..write(chat, []) }).await?
            }
            "a write's dependencies" => {
                _ = owner.write_state(write(chat, [pb::StatePut { depends_on: keys(), ..put("a", "a") }])).await?
            }
            "a read's keys" => _ = owner.read_state(pb::ReadStateRequest { keys: keys(), ..read(chat) }).await?,
            "a record" => {
                let record = Some(sized(value as usize, |text| put("a", &text).record.unwrap()));
                owner.write_state(write(chat, [pb::StatePut { record, ..Default::default() }])).await?;
            }
            "a block's lifetime" => {
                let lifetime = Some(custody_proto::Duration { seconds: value, nanos: 0 });
                tenant.retain(|policy| policy.provider_blocks = lifetime).await?;
            }
            _ => unreachable!("{name}"),
        }
        Ok(())
    })
    .await;
    Ok(())
}
