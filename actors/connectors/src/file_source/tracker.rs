//! Works out which listed files hold something new, and which are known files under new names.
//!
//! A file is known by what was read of it. When a name no longer leads to those bytes its mark is *astray*, and
//! goes to any new file that starts with them. If none does, the file was deleted or, if the name is still in use,
//! rewritten. A rewrite is an error, since the rows that were read cannot be taken back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};

use super::content::Content;
use super::mark::{Mark, Stamp, Standing};
use super::pattern::Pattern;
use super::rotation::{Neighbours, Sought, originals};
use crate::{OffsetChanges, Offsets};

/// Rotation takes several steps. This is how many polls, about two seconds, may pass between two of them.
const SETTLE_POLLS: u64 = 40;

type Files = Vec<(String, Stamp)>;

pub(super) struct Tracker {
    pattern: Pattern,
    settle_polls: u64,
    first_poll: Option<u64>,
    marks: BTreeMap<String, Mark>,
    astray: BTreeMap<String, Astray>,
    /// The stamp that each file had when it was last taken up.
    seen: BTreeMap<String, Stamp>,
    /// New files that may be copies made by a rotation under way, and the poll at which each last changed.
    copies: BTreeMap<String, (Stamp, u64)>,
    /// Names whose offsets have changed with no record to carry the change.
    changed: BTreeSet<String>,
    waiting_on: Option<String>,
}

struct Astray {
    mark: Mark,
    since: u64,
    /// Whether other bytes took its name at once.
    displaced: bool,
}

impl Tracker {
    pub(super) fn new(pattern: Pattern, offsets: &Offsets, once: bool) -> anyhow::Result<Self> {
        let decode =
            |(name, bytes): (&String, &Vec<u8>)| Ok((name.clone(), Mark::decode(bytes).context(name.clone())?));
        Ok(Self {
            pattern,
            settle_polls: if once { 0 } else { SETTLE_POLLS },
            first_poll: None,
            marks: offsets.iter().map(decode).collect::<anyhow::Result<_>>()?,
            astray: BTreeMap::new(),
            seen: BTreeMap::new(),
            copies: BTreeMap::new(),
            changed: BTreeSet::new(),
            waiting_on: None,
        })
    }

    /// The files to read, given all that match: those that were rotated, then those begun, then new ones.
    pub(super) fn sort_out(&mut self, mut files: BTreeMap<String, Stamp>, poll: u64) -> anyhow::Result<Files> {
        self.first_poll.get_or_insert(poll);
        self.note_missing(&mut files, poll);
        let (mut begun, mut unknown) = (Vec::new(), Vec::new());
        for (name, &stamp) in &files {
            if self.seen.get(name) != Some(&stamp) {
                self.examine(name, stamp, poll, &mut begun, &mut unknown).with_context(|| name.clone())?;
            }
        }
        let mut queue = self.find_astray(&mut unknown, &files, poll)?;
        queue.append(&mut begun);
        queue.extend(self.admit(unknown, poll)?);
        let settled = |_: &String, astray: &mut Astray| poll - astray.since >= self.settle_polls;
        for (name, astray) in self.astray.extract_if(.., settled) {
            if !self.marks.contains_key(&name) {
                self.marks.insert(name.clone(), Mark { standing: Standing::Gone, ..astray.mark });
                self.changed.insert(name);
            }
        }
        Ok(queue)
    }

    /// Adds the files that are followed outside the pattern, and sets astray the marks that have no file.
    fn note_missing(&mut self, files: &mut BTreeMap<String, Stamp>, poll: u64) {
        let rotated = self.marks.iter().filter(|(_, mark)| mark.standing == Standing::Rotated);
        files.extend(rotated.filter_map(|(name, _)| Some((name.clone(), self.pattern.stamp(name)?))));
        self.seen.retain(|name, _| files.contains_key(name));
        let missing = |name: &String, mark: &mut Mark| mark.standing != Standing::Gone && !files.contains_key(name);
        for (name, mark) in self.marks.extract_if(.., missing) {
            if mark.standing == Standing::Rotated {
                self.changed.insert(name);
            } else {
                self.astray.insert(name, Astray { mark, since: poll, displaced: false });
            }
        }
    }

    /// Holds a file that has changed against its own mark.
    fn examine(
        &mut self,
        name: &str,
        stamp: Stamp,
        poll: u64,
        begun: &mut Files,
        unknown: &mut Files,
    ) -> anyhow::Result<()> {
        self.seen.remove(name);
        let Some(mark) = self.marks.get_mut(name) else {
            unknown.push((name.to_owned(), stamp));
            return Ok(());
        };
        if mark.stamp != stamp {
            let Some(mut content) = Content::open(&self.pattern.path(name), stamp)? else {
                // It has changed again. Opening it to read will find that out, and call for a new listing.
                begun.push((name.to_owned(), stamp));
                return Ok(());
            };
            if !content.resume(mark)? {
                let mark = *mark;
                self.marks.remove(name);
                match mark.standing {
                    Standing::Listed => {
                        _ = self.astray.insert(name.to_owned(), Astray { mark, since: poll, displaced: true })
                    }
                    Standing::Rotated | Standing::Gone => _ = self.changed.insert(name.to_owned()),
                }
                unknown.extend((mark.standing != Standing::Rotated).then(|| (name.to_owned(), stamp)));
                return Ok(());
            }
        }
        if mark.standing == Standing::Gone {
            mark.standing = Standing::Listed;
            self.changed.insert(name.to_owned());
        }
        if mark.stamp == stamp && mark.finished {
            self.seen.insert(name.to_owned(), stamp);
        } else {
            begun.push((name.to_owned(), stamp));
        }
        Ok(())
    }

    /// Looks for the files whose marks are astray: among the `unknown` ones, and then next to where they were.
    fn find_astray(
        &mut self,
        unknown: &mut Files,
        listed: &BTreeMap<String, Stamp>,
        poll: u64,
    ) -> anyhow::Result<Files> {
        let (mut sought, mut found) = (Sought::default(), Vec::new());
        self.astray.iter().for_each(|(name, astray)| sought.insert(name, astray.mark.read));
        for (name, stamp) in std::mem::take(unknown) {
            let claimed = self.claim(&mut sought, &name, stamp, Standing::Listed).with_context(|| name.clone())?;
            if claimed { &mut found } else { &mut *unknown }.push((name, stamp));
        }
        let mut neighbours = Neighbours::default();
        let lost = self.astray.iter().filter(|(_, astray)| astray.since == poll || astray.displaced);
        let rotations: BTreeSet<_> = lost.flat_map(|(name, _)| neighbours.rotations_of(name, &self.pattern)).collect();
        for name in rotations {
            let was_rotated = self.changed.contains(&name) && !unknown.iter().any(|(other, _)| *other == name);
            if (was_rotated || !listed.contains_key(&name))
                && !self.marks.contains_key(&name)
                && let Some(stamp) = self.pattern.stamp(&name)
                && self.claim(&mut sought, &name, stamp, Standing::Rotated).unwrap_or(false)
            {
                found.push((name, stamp));
            }
        }
        Ok(found)
    }

    /// Gives `name` the mark of a file that is astray, if it is that file.
    fn claim(&mut self, sought: &mut Sought, name: &str, stamp: Stamp, standing: Standing) -> anyhow::Result<bool> {
        let former = sought.claim(&self.pattern.path(name), stamp)?;
        let Some((former, astray)) = former.and_then(|former| self.astray.remove_entry(&former)) else {
            return Ok(false);
        };
        self.marks.insert(name.to_owned(), Mark { standing, stamp, finished: false, ..astray.mark });
        self.changed.extend([former, name.to_owned()]);
        Ok(true)
    }

    /// Those of the `unknown` files that are new beyond doubt.
    fn admit(&mut self, unknown: Files, poll: u64) -> anyhow::Result<Files> {
        let (earlier_copies, mut new) = (std::mem::take(&mut self.copies), Vec::new());
        self.waiting_on = None;
        for (name, stamp) in unknown {
            if let Some(Astray { mark, since, displaced: true }) = self.astray.get(&name) {
                // What happened before the source was opened has had its time. To wait again would have a failed
                // source look well for a while after each retry.
                if poll - since >= self.settle_polls || self.first_poll == Some(*since) {
                    bail!(
                        "{name} was truncated or rewritten after {} of its lines or rows were read, and a source's \
                         files may only grow; put back what it held, or reset the source to read it afresh",
                        mark.lines
                    );
                }
                self.waiting_on = Some(format!("{name}: the end of its rotation or rewriting"));
                continue;
            }
            let since = earlier_copies.get(&name).filter(|(earlier, _)| *earlier == stamp).map_or(poll, |copy| copy.1);
            let is_read = |name: String| self.marks.get(&name).is_some_and(|mark| mark.standing != Standing::Gone);
            if poll - since < self.settle_polls && originals(&name).any(is_read) {
                self.waiting_on = Some(format!("{name}: the end of the rotation that may be making it"));
                self.copies.insert(name, (stamp, since));
            } else {
                new.push((name, stamp));
            }
        }
        Ok(new)
    }

    /// Notes that `name` is about to be read, and returns where from.
    pub(super) fn begin(&mut self, name: &str, stamp: Stamp) -> Option<Mark> {
        self.seen.insert(name.to_owned(), stamp);
        self.marks.get(name).copied()
    }

    /// Notes a mark that some records will carry to the commit.
    pub(super) fn advance(&mut self, name: &str, mark: Mark) {
        self.marks.insert(name.to_owned(), mark);
    }

    /// Notes that all of `name` has been read, so that it need not be opened again until it changes.
    pub(super) fn finish(&mut self, name: &str) {
        if let (Some(mark), Some(&stamp)) = (self.marks.get_mut(name), self.seen.get(name))
            && !(mark.finished && mark.stamp == stamp)
        {
            (mark.finished, mark.stamp) = (true, stamp);
            self.changed.insert(name.to_owned());
        }
    }

    /// Where `name` has been read to, if it has been begun.
    pub(super) fn mark(&self, name: &str) -> Option<&Mark> {
        self.marks.get(name)
    }

    /// Has the next listing examine `name` again.
    pub(super) fn doubt(&mut self, name: &str) {
        self.seen.remove(name);
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(super) fn take_changes(&mut self) -> OffsetChanges {
        let change = |name: String| {
            let mark = self.marks.get(&name).or(self.astray.get(&name).map(|astray| &astray.mark));
            (name, mark.map(Mark::encode))
        };
        std::mem::take(&mut self.changed).into_iter().map(change).collect()
    }

    pub(super) fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    pub(super) fn seen(&self, name: &str) -> Option<Stamp> {
        self.seen.get(name).copied()
    }

    /// Whether a rotation may be under way.
    pub(super) fn is_unsettled(&self) -> bool {
        !self.astray.is_empty() || !self.copies.is_empty()
    }

    pub(super) fn waiting_on(&self) -> Option<&String> {
        self.waiting_on.as_ref()
    }
}
