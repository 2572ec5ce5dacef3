import { formatDuration, formatMoment } from '../../core/duration.js';
import { printable } from '../../core/text.js';
import { describeObject } from '../../kube/objects.js';
import { serviceAccountUser } from '../../kube/manifests.js';
import type { Established } from '../../link/admin/establish.js';
import { CONSUMERS } from '../../link/consumers/index.js';
import type { LinkReport } from '../../link/report.js';
import { rollingInterval, type Schedule } from '../../link/schedule.js';
import { secretRef } from '../../link/secrets.js';
import type { LinkState, TargetState } from '../../link/reconcile.js';
import { colorsFor, formatTable, note, print, warn } from '../output.js';

function lifetimeOf({ expiresAt, receivedAt }: Schedule): number {
  return expiresAt - receivedAt;
}

export function describeTarget(target: TargetState): string {
  const { consumer, schedule } = target;
  const expiry = schedule && `, expires ${formatMoment(new Date(schedule.expiresAt), Date.now())}`;
  return `${consumer}: ${describeObject(secretRef(target))}${expiry ?? ''}`;
}

function describeOutages({ renewer, targets }: LinkState): string[] {
  const shortest = Math.min(...targets.flatMap(({ schedule }) => (schedule ? lifetimeOf(schedule) : [])));
  const survived = renewer && lifetimeOf(renewer) - rollingInterval(lifetimeOf(renewer));
  return [
    survived
      ? `With its rolling renewer, the link survives an outage of up to ${formatDuration(survived)}. A longer one needs "kubecred link repair".`
      : 'With its anchor, the link survives an outage of any length, and recovers with nobody present.',
    `Its consumers keep working for at least ${formatDuration(shortest / 2)} without the controller.`,
  ];
}

export function printEstablished(result: Established, verb: string): void {
  const { link, targets, warnings } = result;
  print(`Link ${link.name} ${verb}: ${serviceAccountUser(link.worker.namespace, link.worker.name)} at ${link.server}`);
  for (const target of targets) print(`  ${describeTarget(target)}`);
  describeOutages(result).forEach(print);
  for (const { consumer, seconds, schedule } of targets) {
    if (!schedule || lifetimeOf(schedule) >= seconds * 1000) continue;
    note(
      `The remote grants ${formatDuration(lifetimeOf(schedule))} of the ${formatDuration(seconds * 1000)} asked for ${consumer}, and renewal follows that.`,
    );
  }
  warnings.forEach(warn);
}

export function printAdvice({ link }: Established): void {
  for (const consumer of new Set(link.targets.map((target) => target.consumer))) {
    const advice = CONSUMERS[consumer].advice?.(link);
    if (advice) note(advice);
  }
}

export function formatReports(reports: readonly LinkReport[], now: number): string {
  const { green, red } = colorsFor(process.stdout);
  const relative = (time: string | undefined, past: (ago: string) => string): string => {
    if (!time) return '-';
    const distance = Date.parse(time) - now;
    return distance > 0 ? `in ${formatDuration(distance)}` : past(formatDuration(distance));
  };
  const rows = reports.map(({ name, health, code, reason, server, renewer, expiresAt, renewAt, targets }) => [
    printable(name),
    printable(server ?? '-'),
    printable([...new Set(targets.map(({ consumer }) => consumer))].join(',') || '-'),
    printable(renewer ?? '-'),
    relative(expiresAt, (ago) => `${ago} ago`),
    relative(renewAt, () => 'due'),
    (health === 'healthy' ? green : red)(health),
    code ? printable(`${reason} [${code}]`) : '',
  ]);
  return formatTable([['NAME', 'SERVER', 'FOR', 'RENEWER', 'EXPIRES', 'NEXT RENEWAL', 'HEALTH', 'REASON'], ...rows]);
}
