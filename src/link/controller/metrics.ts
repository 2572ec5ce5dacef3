import type { Counter, Gauge } from 'prom-client';
import type { Clock } from '../../core/host.js';
import type { LinkState } from '../reconcile.js';
import { consumerKey } from '../spec.js';

/** What the probes and the gauges read at each request, so that a removed link leaves no series behind. */
export interface Replica {
  isAlive(): boolean;
  isReady(): boolean;
  isLeader(): boolean;
  states(): readonly LinkState[];
}

export interface Metrics {
  count(state: LinkState): void;
  readonly contentType: string;
  render(): Promise<string>;
}

export async function createMetrics(replica: Replica, clock: Clock): Promise<Metrics> {
  const { default: prom } = await import('prom-client');
  const registry = new prom.Registry();
  const registers = [registry];
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new prom.Gauge({ name: `kubecred_link_${name}`, help, labelNames: ['link', ...labelNames], registers });
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new prom.Counter({ name: `kubecred_link_${name}`, help, labelNames, registers });

  const help = 'Whether this replica is the leader.';
  const leader = new prom.Gauge({ name: 'kubecred_controller_leader', help, registers });
  const gauges = {
    expiry: gauge('token_expiry_seconds', "Seconds until a consumer's token expires.", 'target'),
    lifetime: gauge('token_lifetime_seconds', 'The life that the token was granted.', 'target'),
    renewer: gauge('renewer_expiry_seconds', 'Seconds until a rolling renewer expires.'),
    healthy: gauge('healthy', 'Whether the last reconcile succeeded.'),
    problem: gauge('problem', 'Present while a link is stopped, with the cause.', 'code'),
    skew: gauge('clock_skew_seconds', "How far the remote's clock is ahead."),
  };
  const renewals = counter('renewals_total', "Writes to consumers' Secrets.", 'cause');
  const failures = counter('failures_total', 'Reconciles that failed.', 'code');

  const observe = ({ source: { name: link }, consumers, renewer, problem, skew }: LinkState): void => {
    for (const { schedule, ...consumer } of consumers) {
      if (!schedule) continue;
      const labels = { link, target: consumerKey(consumer) };
      gauges.expiry.set(labels, (schedule.expiresAt - clock.now()) / 1000);
      gauges.lifetime.set(labels, (schedule.expiresAt - schedule.receivedAt) / 1000);
    }
    if (renewer) gauges.renewer.set({ link }, (renewer.expiresAt - clock.now()) / 1000);
    gauges.healthy.set({ link }, Number(!problem));
    if (problem) gauges.problem.set({ link, code: problem.code }, 1);
    if (skew !== undefined) gauges.skew.set({ link }, Math.round(skew / 1000));
  };

  return {
    count({ consumers, problem }) {
      for (const { written } of consumers) if (written) renewals.inc({ cause: written });
      if (problem) failures.inc({ code: problem.code });
    },
    contentType: registry.contentType,
    async render() {
      leader.set(Number(replica.isLeader()));
      for (const one of Object.values(gauges)) one.reset();
      replica.states().forEach(observe);
      return registry.metrics();
    },
  };
}
