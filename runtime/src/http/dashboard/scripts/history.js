// The last minutes of each job, and the rates that its counters imply. It is kept only by this page.

const MAX_SAMPLES = 300;

/** @type {Sample} */
const IDLE = { rate: 0, lag: 0, blocked: 0, memory: 0 };

export class Trends {
  /** @type {Sample[]} The whole graph's. */
  totals = [];
  /** @type {Map<string, { job: Job, before: Job, samples: Sample[] }>} */
  #jobs = new Map();
  #at = 0;
  #seconds = 1;

  /** @param {Job[]} jobs @param {number} at In milliseconds. */
  record(jobs, at) {
    const known = this.#jobs;
    [this.#jobs, this.#seconds, this.#at] = [new Map(), Math.max(at - this.#at, 1) / 1000, at];
    const total = { ...IDLE };
    for (const job of jobs) {
      const { job: before = job, samples = [] } = known.get(job.name) ?? {};
      this.#jobs.set(job.name, { job, before, samples });
      const sample = {
        rate: this.#rate(job.rows_in, before.rows_in),
        lag: job.lag_seconds,
        blocked: Math.max(
          0,
          ...job.fragments.flatMap((_, index) => this.actors(job.name, index).map((a) => a.blocked)),
        ),
        memory: job.memory_bytes + (job.replacement?.memory_bytes ?? 0),
      };
      if (before !== job) append(samples, sample);
      if (job.inputs.length === 0) total.rate += sample.rate;
      total.lag = Math.max(total.lag, sample.lag);
      total.blocked = Math.max(total.blocked, sample.blocked);
      total.memory += sample.memory;
    }
    if (known.size > 0) append(this.totals, total);
  }

  /** @param {string} name */
  of(name) {
    return this.#jobs.get(name)?.samples ?? [];
  }

  /** @param {string} name */
  latest(name) {
    return this.of(name).at(-1) ?? IDLE;
  }

  /** What each actor of a fragment did between the last two replies. @param {string} name @param {number} fragment */
  actors(name, fragment) {
    const { job, before } = this.#jobs.get(name) ?? {};
    return (job?.fragments[fragment]?.actors ?? []).map((actor, index) => {
      const earlier = before?.fragments[fragment]?.actors[index] ?? actor;
      return {
        rate: this.#rate(actor.rows_in, earlier.rows_in),
        blocked: Math.min(1, this.#rate(actor.backpressure_seconds, earlier.backpressure_seconds)),
        aligning: Math.min(1, this.#rate(actor.alignment_seconds, earlier.alignment_seconds)),
        memory: actor.memory_bytes,
      };
    });
  }

  /** Counters start again with the process, and when a view is rebuilt. @param {number} now @param {number} before */
  #rate(now, before) {
    return Math.max(0, now - before) / this.#seconds;
  }
}

/** @param {Sample[]} samples @param {Sample} sample */
function append(samples, sample) {
  if (samples.push(sample) > MAX_SAMPLES) samples.shift();
}
