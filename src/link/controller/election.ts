import { requestTimeoutError } from '../../client/follow.js';
import type { Session } from '../../client/session.js';
import { sleep, withDeadline } from '../../core/wait.js';
import { createLease } from './lease.js';
import { errorFields, type Log } from './log.js';

/** Milliseconds. A leader that cannot renew stops before another may start. */
export interface ElectionTimes {
  readonly duration: number;
  readonly renewDeadline: number;
  readonly retry: number;
}

/** client-go's. */
const USUAL_TIMES: ElectionTimes = { duration: 15_000, renewDeadline: 10_000, retry: 2000 };

export interface Election {
  readonly namespace: string;
  readonly identity: string;
  readonly log: Log;
  readonly times?: ElectionTimes;
  /** After each attempt, with whether the control plane answered. */
  readonly onAttempt: (reached: boolean) => void;
  /** Runs for one term, until its signal fires. It must not fail. */
  readonly lead: (signal: AbortSignal) => Promise<void>;
}

interface Term {
  readonly ending: AbortController;
  readonly ended: Promise<void>;
  deadline?: NodeJS.Timeout;
}

/** Campaigns until the signal fires, then releases the Lease. A leader that loses it becomes a candidate again. */
export async function runElection(session: Session, election: Election, signal: AbortSignal): Promise<void> {
  const { namespace, identity, log, onAttempt, lead, times = USUAL_TIMES } = election;
  const lease = createLease(session, namespace, identity, times.duration);
  const limit = times.renewDeadline / 2;
  const timedOut = (): Error => requestTimeoutError(session.route, limit);
  let term: Term | undefined;
  let lastFailure: unknown;

  const beginTerm = (): Term => {
    log('info', 'became the leader', { identity });
    const ending = new AbortController();
    return { ending, ended: lead(ending.signal) };
  };
  const endTerm = async (): Promise<void> => {
    if (!term) return;
    clearTimeout(term.deadline);
    term.ending.abort();
    await term.ended;
    term = undefined;
    log(signal.aborted ? 'info' : 'warn', 'stopped leading', { identity });
  };

  while (!signal.aborted) {
    const started = performance.now();
    const held = await withDeadline(limit, timedOut, signal, (within) => lease.claim(within)).catch(
      (error: unknown) => {
        const fields = errorFields(error);
        if (!signal.aborted && fields.code !== lastFailure) log('error', 'cannot use the Lease', fields);
        lastFailure = fields.code;
      },
    );
    if (held !== undefined) lastFailure = undefined;
    onAttempt(held !== undefined);
    if (held === false || term?.ending.signal.aborted) await endTerm();
    if (held && !signal.aborted) {
      const { ending, deadline } = (term ??= beginTerm());
      clearTimeout(deadline);
      term.deadline = setTimeout(() => ending.abort(), started + times.renewDeadline - performance.now());
    }
    await sleep(times.retry, signal).catch(() => {});
  }
  await endTerm();
  // A claim that was cut short may have succeeded, so this does not depend on having led.
  await withDeadline(limit, timedOut, undefined, (within) => lease.release(within)).catch((error: unknown) =>
    log('warn', 'cannot release the Lease', errorFields(error)),
  );
}
