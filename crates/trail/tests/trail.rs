use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use custody_proto::audit::v1::{Action, Event};
use custody_trail::*;
use serde_json::Value;

const TENANT: &str = "00000000-0000-4000-8000-000000000001";

fn key() -> String {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().serialize_pem()
}

fn event(position: i64) -> Event {
    let occur_time = Some(custody_proto::Timestamp { seconds: 1_700_000_000, nanos: 1000 });
    let id = format!("{}{position:012}", &TENANT[..24]);
    let tenant_id = TENANT.into();
    // The tenth says that the first three have expired.
    let action = if position == 9 { Action::TrailExpire } else { Action::TrailRead }.into();
    Event { id, tenant_id, occur_time, action, count: 3, position, service: 77, ..Default::default() }
}

fn tree(size: i64) -> (Frontier, HashMap<u64, Hash>) {
    let mut frontier = Frontier::default();
    let stored = (0..).zip((0..size).flat_map(|at| frontier.push(leaf(&event(at))))).collect();
    (frontier, stored)
}

fn signed(signers: &Signers, size: i64) -> String {
    let root = tree(size).0.root();
    signers.sign(&Checkpoint { tenant_id: TENANT.into(), epoch: 1, size: size as u64, root }).unwrap()
}

fn export(signers: &Signers, start: i64, end: i64) -> Vec<String> {
    let events = (start..end).map(|at| line::event(&event(at)));
    let lines =
        [line::start(&tree(start).0)].into_iter().chain(events).chain([line::checkpoint(&signed(signers, end))]);
    lines.map(|line| line.to_string()).collect()
}

fn verify(trusted: &Signers, pinned: &str, lines: &[String], continues: bool) -> Result<Verified> {
    let mut verifier = Verifier::new(Keys::new(&trusted.verifier_keys())?, Some(pinned))?;
    lines.iter().try_for_each(|line| verifier.read(line))?;
    verifier.finish(continues)
}

#[test]
fn a_leaf_is_the_documented_text() {
    let text = format!("\u{0}1,{},{TENANT},1700000000000001,77,400,0,0,,0,,,3,0", event(0).id);
    assert_eq!(leaf(&event(0)).0, aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()).as_ref());
}

#[test]
fn every_proof_of_every_small_tree_holds_and_none_for_another_leaf() {
    let stored = tree(20).1;
    let make = |proof: Proof| proof.make(proof.needs()?.iter().map(|index| (*index, stored[index])).collect());
    for size in 1..=20 {
        let own = tree(size as i64).0;
        let whole = (size, tree(size as i64).0.root());
        assert_eq!(make(Proof::Frontier { size }).unwrap(), own.roots());
        for position in 0..size {
            let proof = make(Proof::Inclusion { position, size }).unwrap();
            assert!(is_included(&proof, (position, leaf(&event(position as i64))), whole));
            assert!(!is_included(&proof, (position, leaf(&event(99))), whole));
            let old = position + 1;
            let root = tree(position as i64 + 1).0.root();
            assert!(is_consistent(&make(Proof::Consistency { old, new: size }).unwrap(), (old, root), whole));
        }
    }
}

#[test]
fn a_changed_removed_or_reordered_event_and_a_cut_or_emptied_trail_are_all_found() -> Result<()> {
    let signers = Signers::from_pem(key().as_bytes())?;
    let pinned = signed(&signers, 12);
    let whole = export(&signers, 0, 15);
    let edited = |edit: &dyn Fn(&mut Vec<String>)| {
        let mut lines = whole.clone();
        edit(&mut lines);
        lines
    };
    for fine in [&whole, &export(&signers, 3, 15), &[export(&signers, 0, 5), export(&signers, 5, 15)].concat()] {
        assert_eq!(verify(&signers, &pinned.replace('\n', "\r\n"), fine, false)?.checkpoint.size, 15);
    }
    verify(&signers, &pinned, &export(&signers, 12, 15), true)?;
    for (lines, cause) in [
        (
            edited(&|lines| lines[4] = lines[4].replace("trail_read", "member_read")),
            "not those of the given checkpoint",
        ),
        (edited(&|lines| lines[14] = lines[14].replace(".000001Z", ".000002Z")), "not the ones that it signs"),
        (edited(&|lines| lines[4] = lines[4].replace('{', r#"{"note":1,"#)), "has been changed"),
        (edited(&|lines| lines[4] = lines[4].replace('{', r#"{"count":9,"#)), "has been changed"),
        (edited(&|lines| drop(lines.remove(4))), "at 3 is missing"),
        (edited(&|lines| lines.swap(4, 5)), "at 3 is missing or out of order"),
        (edited(&|lines| drop(lines.remove(0))), "starts the export is missing"),
        (edited(&|lines| lines.truncate(14)), "cut short"),
        (export(&signers, 0, 11), "it ends at 11"),
        (export(&signers, 4, 15), "no expiry accounts"),
        (export(&signers, 15, 15), "after the given checkpoint"),
        (export(&Signers::from_pem(key().as_bytes())?, 0, 15), "no pinned key"),
        (export(&Signers::default(), 0, 15), "no pinned key"),
        (Vec::new(), "empty"),
    ] {
        let refusal = format!("{:#}", verify(&signers, &pinned, &lines, false).unwrap_err());
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
    Ok(())
}

#[test]
fn during_a_rotation_either_key_verifies() -> Result<()> {
    let old = key();
    let new = key();
    let note = signed(&Signers::from_pem(format!("{old}{new}").as_bytes())?, 2);
    for key in [old, new] {
        assert_eq!(Keys::new(&Signers::from_pem(key.as_bytes())?.verifier_keys())?.open(&note)?.size, 2);
    }
    assert!(Signers::from_pem(rcgen::KeyPair::generate()?.serialize_pem().as_bytes()).is_err());
    Ok(())
}

/// The vectors of transparency-dev/merkle, which are not part of this repository. `make test` runs this test when it
/// finds them.
#[test]
#[ignore = "needs the public data in $CUSTODY_DATA/merkle"]
fn the_public_vectors_pass() -> Result<()> {
    let folder = Path::new(&std::env::var_os("CUSTODY_DATA").context("set CUSTODY_DATA")?).join("merkle");
    // Some vectors have roots that are no hashes, and only compare them.
    let hash = |value: &Value| {
        let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap();
        Hash(bytes.as_slice().try_into().unwrap_or_else(|_| leaf(&Event { id: format!("{bytes:?}"), ..event(0) }).0))
    };
    for name in ["inclusion", "consistency"] {
        let text = fs::read_to_string(folder.join(format!("{name}.jsonl")))?;
        assert!(text.lines().count() > 50);
        for case in text.lines().map(serde_json::from_str::<Value>) {
            let case = case?;
            let proof = Vec::from_iter(case["proof"].as_array().into_iter().flatten().map(hash));
            let pair = |number: &str, root: &str| (case[number].as_u64().unwrap(), hash(&case[root]));
            let holds = match name {
                // A leaf's hash of another length cannot be parsed, so it proves nothing.
                "inclusion" if Hash::parse_hash(case["leafHash"].as_str().unwrap_or_default()).is_err() => false,
                "inclusion" => is_included(&proof, pair("leafIdx", "leafHash"), pair("treeSize", "root")),
                _ => is_consistent(&proof, pair("size1", "root1"), pair("size2", "root2")),
            };
            assert_eq!(holds, case["wantErr"] == false, "{case}");
        }
    }
    Ok(())
}
