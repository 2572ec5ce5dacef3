import * as v from 'valibot';
import { apiPath, callApi } from '../../kube/api.js';
import type { Cluster } from '../../kube/objects.js';
import { CONTROLLER, LINK_API } from '../names.js';
import { healthOf } from '../report.js';
import { CLOCK_TOLERANCE } from '../schedule.js';
import { consumerKey } from '../spec.js';
import type { LinkSource } from '../store.js';
import type { LinkState } from '../reconcile.js';
import { errorFields, type Log } from './log.js';

interface LinkEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

async function createEvent({ session, signal }: Cluster, source: LinkSource, event: LinkEvent): Promise<void> {
  const { name, namespace, resource, record } = source;
  const kind = resource ? { apiVersion: LINK_API, kind: 'Link' } : { apiVersion: 'v1', kind: 'Secret' };
  const now = new Date(session.host.clock.now()).toISOString();
  const body = {
    metadata: { generateName: `${name}-` },
    involvedObject: { ...kind, name, namespace, uid: (resource ?? record)?.metadata.uid },
    source: { component: CONTROLLER },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
    ...event,
  };
  const path = apiPath`/api/v1/namespaces/${namespace}/events`;
  await callApi(session, { path, body, signal, timeout: 10_000 }, v.object({}));
}

function isSkewed(state: LinkState | undefined): boolean {
  return Math.abs(state?.skew ?? 0) > CLOCK_TOLERANCE;
}

/** Logs and Events for what a reconcile changed. A failure is reported once, until its cause changes. */
export async function announce(access: Cluster, log: Log, state: LinkState, previous?: LinkState): Promise<void> {
  const { source, problem, renewer } = state;
  const link = source.name;
  const events: LinkEvent[] = [];
  for (const consumer of state.consumers.filter(({ written }) => written)) {
    const expiresAt = new Date(consumer.schedule?.expiresAt ?? 0).toISOString();
    const reason = consumer.written === 'edited' ? 'Restored' : 'Renewed';
    log('info', reason.toLowerCase(), { link, target: consumerKey(consumer), cause: consumer.written, expiresAt });
    const message = `Wrote ${consumerKey(consumer)} (${consumer.written}). Its token expires at ${expiresAt}`;
    events.push({ type: 'Normal', reason, message });
  }
  if (state.rolled)
    log('info', 'renewed the renewer', { link, expiresAt: new Date(renewer?.expiresAt ?? 0).toISOString() });
  if (state.hasNewAuthority) {
    log('info', 'saved a new CA bundle', { link });
    events.push({ type: 'Normal', reason: 'AuthorityUpdated', message: "Saved the remote's new CA bundle" });
  }
  if (problem && problem.code !== previous?.problem?.code) {
    const health = healthOf(problem.code);
    log('error', 'link stopped', { link, health, ...errorFields(problem) });
    const reason = health.replace(/^./, (first) => first.toUpperCase());
    events.push({ type: 'Warning', reason, message: `${problem.message} [${problem.code}]` });
  } else if (!problem && previous?.problem) {
    log('info', 'link recovered', { link });
    events.push({ type: 'Normal', reason: 'Recovered', message: `No longer stopped by ${previous.problem.code}` });
  }
  if (isSkewed(state) && !isSkewed(previous)) {
    log('warn', "the remote's clock differs", { link, seconds: Math.round((state.skew ?? 0) / 1000) });
  }
  for (const event of events) {
    await createEvent(access, source, event).catch((error: unknown) => {
      if (!access.signal?.aborted) log('warn', 'cannot record an Event', { link, ...errorFields(error) });
    });
  }
}
