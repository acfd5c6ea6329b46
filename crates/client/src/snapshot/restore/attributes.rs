//! Restores owners, modes and times. An owner is restored only where the system allows this user to set it.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use custody_snapshot_format::{Entry, EntryKind};
use rustix::{
    fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid},
    io::Errno,
};

const SET_USER: u32 = 0o4000;
const SET_GROUP: u32 = 0o2000;

pub fn set(opened: impl AsFd, entry: &Entry) -> io::Result<()> {
    give_owner(entry, |user, group| fs::fchown(&opened, user, group))?;
    let mut mode = entry.mode;
    // Drop setuid and setgid if the owner differs, since they would then give rights that the saved file did not.
    if entry.kind() == EntryKind::File && mode & (SET_USER | SET_GROUP) != 0 {
        let stat = fs::fstat(&opened)?;
        mode &= if stat.st_uid == entry.user_id { !0 } else { !SET_USER };
        mode &= if stat.st_gid == entry.group_id { !0 } else { !SET_GROUP };
    }
    match fs::fchmod(&opened, Mode::from_raw_mode(mode as _)).and_then(|()| fs::futimens(&opened, &times(entry))) {
        // The target may be a volume that another user owns.
        Err(Errno::PERM) if entry.path.is_empty() => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub fn set_on_link(folder: &OwnedFd, name: &[u8], entry: &Entry) -> io::Result<()> {
    give_owner(entry, |user, group| fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW))?;
    Ok(fs::utimensat(folder, name, &times(entry), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn give_owner(entry: &Entry, change: impl Fn(Option<Uid>, Option<Gid>) -> Result<(), Errno>) -> io::Result<()> {
    let user = (entry.user_id != u32::MAX).then(|| Uid::from_raw(entry.user_id));
    let group = (entry.group_id != u32::MAX).then(|| Gid::from_raw(entry.group_id));
    match change(user, group) {
        // This user may not set that owner, or this user namespace has no such id.
        Err(Errno::PERM | Errno::INVAL) => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn times(entry: &Entry) -> Timestamps {
    let time = entry.modify_time.unwrap_or_default();
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() },
    }
}
