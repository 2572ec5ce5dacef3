import { isFile } from '../core/files.js';
import { redact } from '../core/redact.js';
import { printable } from '../core/text.js';
import { type Finding, FURTHER_HOPS, type Hop, HOPS } from './finding.js';
import type { Repair } from './repair/change.js';
import type { Result } from './result.js';

export interface ContextReport {
  readonly context: string;
  readonly findings: readonly Finding[];
  readonly repairs: readonly Repair[];
  /** Who the server says that the caller is. */
  readonly username?: string;
  readonly expiresAt?: Date;
}

const OR_FIX = 'Or add --fix, and doctor will do it.';

/** A kubeconfig that came through a pipe or as text has no file to repair. */
function possibleRepair({ repair }: Result): Repair | undefined {
  return repair && isFile(repair.file) ? repair : undefined;
}

/** One fault is one finding, whether a check or the command has met it, or both. */
function mergeRestatements(all: readonly Result[]): Result[] {
  const results = [...all];
  for (const result of all) {
    const { restates = [], topic, occasion } = result;
    const isSame = (other: Result): boolean =>
      other !== result &&
      other.topic === topic &&
      restates.some((hop) => hop === other.hop) &&
      (other.status === 'fail' || (other.status === 'warn' && topic !== undefined));
    const index = results.findIndex(isSame);
    const same = results[index];
    if (!same) continue;
    results[index] = { ...same, status: 'fail', occasion };
    results.splice(results.indexOf(result), 1);
  }
  return results;
}

/** Settles each status that depends on a later hop, sorts by hop, and masks `secrets` wherever they were repeated. */
export function toReport(name: string, all: readonly Result[], secrets: readonly string[] = []): ContextReport {
  const results = mergeRestatements(all);
  const context = printable(redact(name));
  const safe = (text: string): string => redact(text, secrets);
  const has = (hop: Hop, status: Finding['status']): boolean =>
    results.some((result) => result.hop === hop && result.status === status);
  const isCause = ({ explains }: Result): boolean => explains?.some((later) => has(later, 'fail')) ?? false;

  const toFinding = (hop: Hop, result: Result): Finding => {
    const { code, summary, evidence, fix, fixVerified, origin, unlessAccepted } = result;
    const isRefuted = unlessAccepted && has('identity', 'pass');
    return {
      context,
      hop,
      status: isRefuted ? 'warn' : isCause(result) ? 'fail' : result.status,
      ...(code && { code }),
      summary: safe(summary),
      evidence: [
        ...[...(result.occasion ?? []), ...evidence].map(safe),
        ...(isRefuted ? ['The server accepted you anyway'] : []),
      ],
      ...(fix && { fix: safe(possibleRepair(result) && !fix.includes('--fix') ? `${fix}\n${OR_FIX}` : fix) }),
      ...(fixVerified && { fixVerified }),
      ...(origin && { origin: { file: printable(safe(origin.file)), ...(origin.line && { line: origin.line }) } }),
    };
  };
  const findings = [...HOPS, ...FURTHER_HOPS].flatMap((hop) => {
    const own = results.filter((result) => result.hop === hop);
    return own
      .filter(({ status }) => status !== 'pass' || !own.some((other) => isCause(other) || other.occasion))
      .map((result) => toFinding(hop, result));
  });
  const repairs = results.flatMap((result) =>
    [possibleRepair(result) ?? []].flat().map((one) => ({ ...one, reason: safe(result.summary) })),
  );
  return { context, findings, repairs };
}
