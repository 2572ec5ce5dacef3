import * as v from 'valibot';
import { formatDuration, formatMoment } from '../../core/duration.js';
import { printable } from '../../core/text.js';
import { usernameOf } from '../../issue/bindings.js';
import { describeObject, type ObjectRef } from '../../kube/objects.js';
import { formatYaml } from '../../kubeconfig/write.js';
import type { Applied } from '../../link/admin/apply.js';
import type { DraftConsumer } from '../../link/admin/draft.js';
import type { PlannedChange } from '../../link/admin/objects.js';
import { hasChanges } from '../../link/admin/plan.js';
import type { LinkPlan } from '../../link/admin/link-plan.js';
import { CONSUMERS } from '../../link/consumers/index.js';
import type { ConsumerState, LinkState } from '../../link/reconcile.js';
import type { LinkReport } from '../../link/report.js';
import { rollingInterval, type Schedule } from '../../link/schedule.js';
import { secretRef } from '../../link/secrets.js';
import { allRightsOf, describeRight, findConsumer } from '../../link/spec.js';
import { colorsFor, formatTable, note, print, noteWarning } from '../output.js';

const bindingSchema = v.object({ roleRef: v.object({ kind: v.string(), name: v.string() }) });

function lifetimeOf({ expiresAt, receivedAt }: Schedule): number {
  return expiresAt - receivedAt;
}

export function formatDocuments(objects: readonly object[]): string {
  return objects.map(formatYaml).join('---\n').trimEnd();
}

export function describeConsumer(consumer: ConsumerState): string {
  const { schedule } = consumer;
  const expiry = schedule && `, expires ${formatMoment(new Date(schedule.expiresAt), Date.now())}`;
  return `${consumer.for}: ${describeObject(secretRef(consumer))}${expiry ?? ''}`;
}

function formatConsumer(consumer: DraftConsumer & ConsumerState): string {
  const [user, rights] = [usernameOf(consumer.subject), allRightsOf(consumer).map(describeRight)];
  if (consumer.serviceAccount) rights.push('all that this existing account is allowed');
  const access = printable(`as ${user}, with ${rights.join(', ') || 'no rights'}`, Infinity);
  return `  ${describeConsumer(consumer)}\n    ${access}`;
}

function describeOutages({ link, renewer, consumers }: LinkState): string[] {
  const shortest = Math.min(...consumers.flatMap(({ schedule }) => (schedule ? lifetimeOf(schedule) : [])));
  const survived = renewer && lifetimeOf(renewer) - rollingInterval(lifetimeOf(renewer));
  return [
    survived
      ? `With its rolling renewer, the link survives an outage of up to ${formatDuration(survived)}. A longer one needs "kubecred link repair".`
      : `${link?.mode === 'federated' ? 'With no stored credential' : 'With its anchor'}, the link survives an outage of any length, and recovers with nobody present.`,
    `Its consumers keep working for at least ${formatDuration(shortest / 2)} without the controller.`,
  ];
}

export function printApplied(applied: Applied, verb: string): void {
  const { draft, consumers, warnings } = applied;
  print(`Link ${draft.name} ${verb}, at ${draft.server}`);
  for (const one of draft.consumers)
    print(formatConsumer({ ...one, schedule: findConsumer(consumers, one)?.schedule }));
  describeOutages(applied).forEach(print);
  for (const { for: name, seconds, schedule } of consumers) {
    if (!schedule || lifetimeOf(schedule) >= seconds * 1000) continue;
    note(
      `The token of ${name} lasts ${formatDuration(lifetimeOf(schedule))} of the ${formatDuration(seconds * 1000)} asked for, and renewal follows that.`,
    );
  }
  warnings.forEach(noteWarning);
}

export function printAdvice({ draft }: Applied): void {
  for (const consumer of draft.consumers) {
    const advice = CONSUMERS[consumer.for].advice?.({ ...draft, consumer });
    if (advice) note(advice);
  }
}

export function describeChange({
  action,
  object,
}: Pick<PlannedChange, 'action'> & { readonly object: ObjectRef }): string {
  const role = v.is(bindingSchema, object) && object.roleRef.name !== object.metadata.name ? object.roleRef : undefined;
  return `${action} ${describeObject(object)}${role ? printable(` (${role.kind}/${role.name})`) : ''}`;
}

export function formatLinkChanges(remote: readonly string[], controlPlane: readonly string[]): string[] {
  return Object.entries({ 'the remote': remote, 'the control plane': controlPlane }).flatMap(([where, lines]) =>
    lines.length > 0 ? [`  On ${where}:`, ...lines.map((line) => `    ${line}`)] : [],
  );
}

export function formatPlan(plan: LinkPlan): string {
  const { draft, remote, controlPlane } = plan;
  if (!hasChanges(plan)) return `Link ${draft.name}: no changes`;
  return [
    `Link ${draft.name} (${draft.mode}), at ${draft.server}`,
    ...draft.consumers.map(formatConsumer),
    ...formatLinkChanges(remote.changes.map(describeChange), controlPlane.changes.map(describeChange)),
  ].join('\n');
}

export function formatReports(reports: readonly LinkReport[], now: number): string {
  const { green, red, yellow } = colorsFor(process.stdout);
  const relative = (time: string | undefined, past: (ago: string) => string): string => {
    if (!time) return '-';
    const distance = Date.parse(time) - now;
    return distance > 0 ? `in ${formatDuration(distance)}` : past(formatDuration(distance));
  };
  const rows = reports.map(({ name, health, code, reason, server, renewer, expiresAt, renewAt, targets, warnings }) => [
    printable(name),
    printable(server ?? '-'),
    printable([...new Set(targets.map(({ consumer }) => consumer))].join(',') || '-'),
    printable(renewer ?? '-'),
    relative(expiresAt, (ago) => `${ago} ago`),
    relative(renewAt, () => 'due'),
    (health === 'healthy' ? (warnings ? yellow : green) : red)(health),
    printable(code ? `${reason} [${code}]` : warnings ? `warning: ${warnings.join('. ')}` : ''),
  ]);
  const consumers = reports.flatMap(({ name, targets }) =>
    targets.map((target) =>
      [
        name,
        target.consumer,
        `${target.namespace}/${target.name}`,
        target.rights ? target.rights.map(describeRight).join(', ') || '-' : 'unknown',
      ].map((cell) => printable(cell, Infinity)),
    ),
  );
  const links = formatTable([
    ['NAME', 'SERVER', 'FOR', 'RENEWER', 'EXPIRES', 'NEXT RENEWAL', 'HEALTH', 'REASON'],
    ...rows,
  ]);
  return consumers.length > 0
    ? `${links}\n\n${formatTable([['LINK', 'FOR', 'SECRET', 'RIGHTS'], ...consumers])}`
    : links;
}
