//! The Snapshot phase of a view: its inputs' rows, then the input that its operators deferred, then its first barrier.

use weir_snapshot::Epoch;

use super::Feed;
use crate::scanner::{Scanned, Scanner};
use crate::{Committed, Fault, Harvest, Incarnation, Phase, Scan, Seal};

impl Feed<'_> {
    /// Scans the inputs as of `epoch`, and returns the position at which that leaves the view.
    pub(super) async fn scan(&mut self, epoch: Epoch, scans: Vec<Scan>) -> Result<Epoch, Fault> {
        let mut scanner = Scanner::start(self.incarnation, epoch, scans, self.projections()).await?;
        // Markers say what time it is, but move no watermark: rows of any age are still to come.
        self.moments.read_clock(self.incarnation, epoch).await?;
        loop {
            match scanner.next().await? {
                Scanned::Rows(input, rows) => self.send_input(input, epoch, &rows).await,
                Scanned::Marker(scans) => self.mark(epoch, scans, None).await,
                Scanned::Done => break,
            }
        }
        // Input that was deferred is taken a marker's worth at a time, once the last of it is committed.
        let mut resumes = None;
        while self.first_deferred().is_some() {
            self.mark(epoch, scanner.scans().to_vec(), resumes).await;
            resumes = self.first_deferred();
            // Each actor would hold a part of every run that compaction has yet to merge.
            let (Incarnation { shared, job, .. }, sizes) = (self.incarnation, self.incarnation.shared.store.sizes());
            let is_overdue =
                |last: &Committed, pile| last.pile(job.id, pile).is_some_and(|pile| pile.is_overdue(&sizes));
            shared.committed.wait(|last| !resumes.is_some_and(|pile| is_overdue(last, pile))).await;
        }
        self.moments.read_watermarks(self.incarnation, epoch).await?;
        self.inlets.send_values(epoch).await;
        // Even with no rows this barrier is needed: it is where an aggregate with no key emits its one row.
        self.bytes.get_or_insert(0);
        self.end_epoch(epoch, Harvest::default()).await;
        Ok(epoch)
    }

    /// Saves a scan's progress. It goes on once that is committed, so a crash costs one commit's rows at most.
    async fn mark(&mut self, epoch: Epoch, scans: Vec<Scan>, resumes: Option<u32>) {
        let Incarnation { shared, job, .. } = self.incarnation;
        let markers = |last: &Committed| last.progress.get(&job.id).map(|progress| progress.markers);
        let before = markers(&shared.committed.get());
        self.inlets.send_marker(epoch, self.moments.moment(), resumes);
        self.hand_in(Seal::new(Phase::Snapshot { scans }), true, 0).await;
        shared.committed.wait(|last| markers(last) > before).await;
    }

    /// The pile of deferred input that is furthest upstream.
    fn first_deferred(&self) -> Option<u32> {
        self.incarnation.shared.committed.get().deferred(self.incarnation.job.id).next().map(|(pile, _)| pile)
    }
}
