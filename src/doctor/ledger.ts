import { redact } from '../core/redact.js';
import { printable } from '../core/text.js';
import { type Finding, HOPS, type Hop, skip } from './finding.js';
import type { Observation, Repair } from './observation.js';

export interface Filed {
  readonly context: string;
  readonly findings: readonly Finding[];
  readonly repairs: readonly Repair[];
}

/** Collects what is seen of one context, in any order. */
export interface Ledger {
  add(hop: Hop, ...observations: readonly Observation[]): void;
  has(hop: Hop, status: Finding['status']): boolean;
  /** Whether a fault is known that would make the server refuse the caller. */
  expectsRefusal(): boolean;
  /** Values to mask wherever a server or a plugin has repeated them. */
  hide(...secrets: readonly (string | undefined)[]): void;
  /** With a reason, every hop of which nothing was said is skipped for it. */
  close(reason?: string): Filed;
}

export function createLedger(name: string): Ledger {
  const context = printable(redact(name));
  const byHop = new Map<Hop, Observation[]>();
  const secrets: string[] = [];
  const safe = (text: string): string => redact(text, secrets);

  const has: Ledger['has'] = (hop, wanted) => byHop.get(hop)?.some(({ status }) => status === wanted) ?? false;

  const toFinding = (hop: Hop, observation: Observation): Finding => {
    const { code, summary, evidence, fix, origin, unlessAccepted } = observation;
    const isRefuted = unlessAccepted && has('identity', 'pass');
    return {
      context,
      hop,
      status: isRefuted ? 'warn' : observation.status,
      ...(code && { code }),
      summary: safe(summary),
      evidence: [...evidence.map(safe), ...(isRefuted ? ['The server let you in all the same'] : [])],
      ...(fix && { fix: safe(fix) }),
      ...(origin && { origin: { file: printable(safe(origin.file)), ...(origin.line && { line: origin.line }) } }),
    };
  };

  const settle = (hop: Hop): void => {
    const isCause = ({ explains }: Observation): boolean => explains?.some((later) => has(later, 'fail')) ?? false;
    const seen = byHop.get(hop) ?? [];
    if (!seen.some(isCause)) return;
    const faults = seen.filter(({ status }) => status !== 'pass');
    byHop.set(
      hop,
      faults.map((fault) => (isCause(fault) ? { ...fault, status: 'fail' } : fault)),
    );
  };

  return {
    add(hop, ...observations) {
      if (observations.length > 0) byHop.set(hop, [...(byHop.get(hop) ?? []), ...observations]);
    },
    has,
    expectsRefusal: () => byHop.get('credential')?.some(({ unlessAccepted }) => unlessAccepted) ?? false,
    hide: (...values) => void secrets.push(...values.flatMap((value) => value?.trim() || [])),
    close(reason) {
      for (const hop of byHop.keys()) settle(hop);
      const findings = HOPS.flatMap((hop) =>
        (byHop.get(hop) ?? (reason ? [skip(reason)] : [])).map((observation) => toFinding(hop, observation)),
      );
      const repairs = [...byHop.values()]
        .flat()
        .flatMap(({ repair, summary }) => (repair ? { ...repair, reason: safe(summary) } : []));
      return { context, findings, repairs };
    },
  };
}
