//! `seccomp.json` as real filters. Where Docker would refuse an unlisted call, these kill the
//! process, so that no fallback can hide it. `strace -f` on the test then names the call.

use anyhow::{Context, Result, bail};
use seccompiler::BpfProgram;
use serde::Deserialize;
use serde_json::{Value, json};

/// Those of the profile's calls that x86-64 has and newer architectures do not.
const OLDER_CALLS: &str = "access arch_prctl dup2 epoll_wait getpgrp lstat mkdir open poll readlink \
                           rename rmdir stat unlink vfork";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    default_action: String,
    default_errno_ret: i32,
    syscalls: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    comment: String,
    names: Vec<String>,
    action: String,
    errno_ret: Option<i32>,
    #[serde(default)]
    args: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Condition {
    index: u8,
    op: String,
    value: u64,
    value_two: Option<u64>,
}

impl Condition {
    fn translate(&self) -> Result<Value> {
        let (op, value) = match (&*self.op, self.value_two) {
            ("SCMP_CMP_EQ", None) => (json!("eq"), self.value),
            ("SCMP_CMP_MASKED_EQ", Some(wanted)) => (json!({ "masked_eq": self.value }), wanted),
            (op, _) => bail!("cannot translate {op}"),
        };
        Ok(json!({ "index": self.index, "type": "qword", "op": op, "val": value }))
    }
}

/// The kernel applies all of them, and takes the harshest answer.
pub struct Profile(Vec<BpfProgram>);

impl Profile {
    pub fn without(left_out: &[&str]) -> Result<Self> {
        let document: Document = serde_json::from_str(&super::read("seccomp.json")?)?;
        assert_eq!(document.default_action, "SCMP_ACT_ERRNO");
        assert_eq!(document.default_errno_ret, libc::ENOSYS);
        let exists = |name: &&String| {
            cfg!(target_arch = "x86_64") || !OLDER_CALLS.split(' ').any(|older| older == *name)
        };
        let (mut filters, mut listed) = (Vec::new(), Vec::new());
        for rule in &document.syscalls {
            let args: Vec<_> = rule.args.iter().map(Condition::translate).collect::<Result<_>>()?;
            let args = Some(args).filter(|args| !args.is_empty());
            let names = rule.names.iter().filter(exists).filter(|it| !left_out.contains(&&***it));
            let calls: Vec<_> = names.map(|it| json!({ "syscall": it, "args": args })).collect();
            match (&*rule.action, rule.errno_ret) {
                ("SCMP_ACT_ALLOW", None) => {}
                ("SCMP_ACT_ERRNO", Some(errno)) => {
                    filters.push(compile(&calls, json!({ "errno": errno }), "allow")?);
                }
                _ => bail!("cannot translate the action of {:?}", rule.comment),
            }
            listed.extend(calls);
        }
        // Last, since it does not allow another to be added.
        filters.push(compile(&listed, json!("allow"), "kill_process")?);
        Ok(Self(filters))
    }

    /// Binds the processes that `start` starts.
    pub fn around<T: Send>(&self, start: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        kerolox_harness::filtered(&self.0, start)
    }
}

fn compile(calls: &[Value], action: Value, otherwise: &str) -> Result<BpfProgram> {
    let filter = json!({ "match_action": action, "mismatch_action": otherwise, "filter": calls });
    let (text, architecture) = (json!({ "only": filter }).to_string(), std::env::consts::ARCH);
    let mut compiled = seccompiler::compile_from_json(text.as_bytes(), architecture.try_into()?)?;
    compiled.remove("only").context("no filter")
}
