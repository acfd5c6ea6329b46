//! Sandboxes the parser's process, so that it has only its pipes and a bounded heap.

use std::io;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, Scope};
use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
};

use crate::wire::Request;

pub fn process(request: &Request) -> io::Result<()> {
    prctl::set_dumpable(false)?;
    // Files are still parsed where the kernel lacks Landlock, or the container's runtime forbids it.
    let _ = give_up_files_and_network();
    lower(Resource::RLIMIT_CORE, 0)?;
    lower(Resource::RLIMIT_CPU, request.cpu_seconds)?;
    // Limit the data segment rather than the address space, which would also count the large executable.
    lower(Resource::RLIMIT_DATA, request.memory_bytes)?;
    // Allow no new process, which could outlive this one, and no new descriptor, since Landlock lets UDP and Unix
    // sockets through.
    lower(Resource::RLIMIT_NPROC, 0)?;
    lower(Resource::RLIMIT_NOFILE, 0)
}

fn give_up_files_and_network() -> Result<(), RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .restrict_self()?;
    Ok(())
}

fn lower(resource: Resource, wanted: u64) -> io::Result<()> {
    let (_, most) = getrlimit(resource)?;
    let limit = wanted.min(most);
    Ok(setrlimit(resource, limit, limit)?)
}
