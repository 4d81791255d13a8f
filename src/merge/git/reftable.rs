//! Refs that are kept in a reftable, which git reads and writes in a scratch copy.

use std::fs;

use super::dir::lines;
use super::refs::{HEAD, Refs, Target, Updates, is_valid};
use super::repository::{Replica, Repository};
use super::scratch::{Scratch, WORK, copy_out};
use super::transfer::file_names;
use crate::error::Result;
use crate::path::RawPath;

const TABLES: &str = "tables";
const LIST: &[u8] = b"reftable/tables.list";

impl Repository<'_, '_> {
    pub fn reftable_refs(&mut self, copy: Replica) -> Result<Refs> {
        let (scratch, mut refs) = (self.scratch()?, Refs::default());
        self.copy_tables(&scratch, copy)?;
        let format =
            "--format=%(refname) %(if)%(symref)%(then)ref:%(symref)%(else)%(objectname)%(end)";
        let listed = scratch.git(TABLES, &["for-each-ref", format], b"");
        for line in lines(&listed.map_err(|error| self.damaged(copy, error.cause()))?) {
            let mut words = line.splitn(2, |&byte| byte == b' ');
            if let Some((name, target)) = words.next().filter(|n| is_valid(n)).zip(words.next()) {
                refs.set(name, Target::parse(target, self.format).as_ref());
            }
        }
        let head = match scratch.git(TABLES, &["symbolic-ref", "HEAD"], b"") {
            Ok(name) => [b"ref:", &name[..]].concat(),
            Err(_) => scratch.git(TABLES, &["rev-parse", "HEAD"], b"")?,
        };
        refs.set(HEAD, Target::parse(&head, self.format).as_ref());
        Ok(refs)
    }

    pub fn write_reftable(&mut self, updates: &Updates) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let old = self.ask(|repository, scratch| {
            let old = repository.copy_tables(scratch, Replica::Ours)?;
            // Git takes neither `a` with `a/b`, nor `HEAD` with its branch, in one transaction.
            let mut batches = [Vec::new(), Vec::new(), Vec::new()];
            for (name, target) in updates {
                let (batch, verb, value) = match target {
                    None => (0, "delete ", Vec::new()),
                    Some(Target::Object(id)) => (1, "update ", format!(" {id}").into_bytes()),
                    Some(Target::Ref(to)) => (1, "symref-update ", [b" ", &to[..]].concat()),
                };
                let batch = if **name == *HEAD { 2 } else { batch };
                batches[batch].extend([verb.as_bytes(), name, &value, b"\n"].concat());
            }
            let args = ["update-ref", "--no-deref", "--create-reflog", "-m", "wardfs", "--stdin"];
            for batch in batches.iter().filter(|batch| !batch.is_empty()) {
                scratch.git(TABLES, &args, batch)?;
            }
            Ok(old)
        })?;
        let git_dir = self.scratch()?.path(TABLES);
        let new = file_names(&git_dir, &"reftable".into())?;
        for name in new.iter().filter(|name| !old.contains(name)) {
            self.put(name, &fs::read(git_dir.join(name.as_path()))?)?;
        }
        if self.is_new {
            // They keep a git that knows no reftable from using the repository.
            self.put(HEAD, b"ref: refs/heads/.invalid\n")?;
            self.put(b"refs/heads", b"this repository uses the reftable format\n")?;
        }
        old.iter().filter(|name| !new.contains(name)).try_for_each(|name| self.remove(name))
    }

    /// Returns the tables' names.
    fn copy_tables(&mut self, scratch: &Scratch, copy: Replica) -> Result<Vec<RawPath>> {
        let git_dir = scratch.init(TABLES, &[WORK])?;
        fs::write(
            git_dir.join("config"),
            super::config::Format { reftable: true, ..self.format }.config(),
        )?;
        let list = self.dir(copy).read(LIST)?.unwrap_or_default();
        fs::create_dir(git_dir.join("reftable"))?;
        fs::write(git_dir.join("reftable/tables.list"), &list)?;
        let mut names = Vec::new();
        for line in lines(&list) {
            let name = RawPath::from("reftable").join(line);
            let is_plain = line.ends_with(b".ref") && !line.contains(&b'/');
            let Some(table) = (if is_plain { self.dir(copy).file(&name)? } else { None }) else {
                return Err(self.damaged(copy, format!("it has no table {name}")));
            };
            copy_out(self.chunks, table.content, &git_dir.join(name.as_path()))?;
            names.push(name);
        }
        Ok(names)
    }
}
