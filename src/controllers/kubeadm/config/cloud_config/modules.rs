//! The entries of cloud-init's modules whose names differ from the API's.

use serde_json::{Value, json};

use super::without_nulls;
use crate::api::bootstrap::{Filesystem, Partition, PartitionSpec, User};

pub(super) fn user(user: &User) -> Value {
    without_nulls(json!({
        "name": user.name,
        "passwd": user.passwd,
        "gecos": user.gecos,
        "groups": user.groups,
        "homedir": user.home_dir,
        "inactive": user.inactive,
        "lock_passwd": user.lock_password,
        "shell": user.shell,
        "primary_group": user.primary_group,
        "sudo": user.sudo,
        "ssh_authorized_keys": unless_empty(&user.ssh_authorized_keys),
    }))
}

/// A device, and its entry in `disk_setup`.
pub(super) fn disk(disk: &Partition) -> (&str, Value) {
    let share = |PartitionSpec { percentage, partition_type }: &PartitionSpec| match partition_type {
        Some(type_code) => json!([percentage, type_code]),
        None => json!(percentage),
    };
    let layout =
        unless_empty(&disk.disk_layout).map_or(json!(disk.layout), |shares| shares.iter().map(share).collect());
    (
        &disk.device,
        without_nulls(json!({ "table_type": disk.table_type, "overwrite": disk.overwrite, "layout": layout })),
    )
}

pub(super) fn filesystem(filesystem: &Filesystem) -> Value {
    without_nulls(json!({
        "label": filesystem.label,
        "filesystem": filesystem.filesystem,
        "device": filesystem.device,
        "partition": filesystem.partition,
        "overwrite": filesystem.overwrite,
        "replace_fs": filesystem.replace_fs,
        "extra_opts": unless_empty(&filesystem.extra_opts),
    }))
}

fn unless_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}
