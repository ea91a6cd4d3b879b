//! Copies the extended attributes of a file or a folder, with its access control lists.

use std::fs::File;
use std::io;

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, flistxattr_query, fsetxattr};
use rustix::io::Errno;

use super::access::despite_mode;

/// Linux's limit on a value, and on a file's list of names.
const MOST_BYTES: usize = 64 << 10;

pub fn copy(from: &File, to: &File) -> io::Result<()> {
    if matches!(flistxattr_query(from), Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(());
    }
    let list = read(from, |buffer| flistxattr(from, buffer))?;
    for name in list.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let value = read(from, |buffer| fgetxattr(from, name, buffer))?;
        match despite_mode(to, || fsetxattr(to, name, &value, XattrFlags::empty())) {
            // Such as SELinux's label, which is the machine's to give.
            Err(_) if name.starts_with(b"security.") => {}
            set => set?,
        }
    }
    Ok(())
}

fn read(file: &File, call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> io::Result<Vec<u8>> {
    despite_mode(file, || {
        let mut buffer = vec![0; MOST_BYTES];
        let length = call(&mut buffer)?;
        Ok(buffer[..length].to_vec())
    })
}
