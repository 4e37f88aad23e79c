// The API's replies, as far as the dashboard reads them.

type State = "snapshot" | "log" | "live" | "paused" | "failed";

interface Status {
  epoch: number;
  error: string | null;
  jobs: Job[];
}

interface Job {
  id: number;
  name: string;
  kind: "source" | "table" | "view" | "sink";
  state: State;
  epoch: number;
  lag_seconds: number;
  pinned_bytes: number;
  waiting_on: string | null;
  error: string | null;
  backfill?: Backfill;
  replacement?: Job;
  inputs: string[];
  rows: number;
  rows_in: number;
  rows_out: number;
  rows_rejected: number;
  restarts: number;
  memory_bytes: number;
  storage_bytes: number;
  read_ratio: number | null;
  fragments: { actors: Actor[] }[];
}

interface Scan {
  rows_done: number;
  rows_total: number;
}

interface Backfill extends Scan {
  rate_limit: number | null;
  seconds_left: number | null;
  inputs: (Scan & { name: string })[];
}

interface Actor {
  rows_in: number;
  memory_bytes: number;
  backpressure_seconds: number;
  alignment_seconds: number;
}

interface Outline {
  sql: string | null;
  fragments: {
    edges: { text: string; relation: string | null; fragment: number | null }[];
    steps: { text: string; unbounded_state: string | null }[];
  }[];
}

interface Answer {
  epoch: number | bigint;
  columns: { name: string; type: string }[];
  rows: unknown[][];
}

// What the dashboard works out from two replies.

interface Sample {
  rate: number;
  lag: number;
  /** The share of the time for which an actor waited for credit. Of a job, that of its worst actor. */
  blocked: number;
  memory: number;
}

type Child = Node | string | false | null | undefined;
