//! Seccomp filters for the processes that a test starts.

use std::collections::BTreeMap;

use anyhow::Result;
use rustix::io::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A filter binds one thread and what it starts, so `start` gets a thread of its own.
pub fn filtered<T: Send>(
    filters: &[BpfProgram],
    start: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let bound = || {
        filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter))?;
        start()
    };
    std::thread::scope(|scope| {
        scope.spawn(bound).join().unwrap_or_else(|it| std::panic::resume_unwind(it))
    })
}

/// Refuses the call to the processes that `start` starts: always, or if it has this first argument.
pub fn refusing<T: Send>(
    call: i64,
    first: Option<u64>,
    start: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let rule = |first| {
        let is_it = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, first)?;
        SeccompRule::new(vec![is_it])
    };
    let refused = BTreeMap::from([(call, Vec::from_iter(first.map(rule).transpose()?))]);
    let (allow, refuse) =
        (SeccompAction::Allow, SeccompAction::Errno(Errno::PERM.raw_os_error() as u32));
    let filter = SeccompFilter::new(refused, allow, refuse, std::env::consts::ARCH.try_into()?)?;
    filtered(&[filter.try_into()?], start)
}
