import type { Clock } from '../../core/host.js';
import { consumerKey } from '../spec.js';
import type { LinkState } from '../reconcile.js';

/** What the gauges are read from at each scrape, so that a removed link leaves no series behind. */
export interface Observed {
  isLeader(): boolean;
  states(): readonly LinkState[];
}

export interface Metrics {
  count(state: LinkState): void;
  readonly contentType: string;
  render(): Promise<string>;
}

type Sample = readonly [labels: Record<string, string>, value: number];

export async function createMetrics(observed: Observed, clock: Clock): Promise<Metrics> {
  const { default: prom } = await import('prom-client');
  const registry = new prom.Registry();
  const registers = [registry];
  const gauge = (name: string, help: string, labelNames: string[], read: () => Sample[]): unknown =>
    new prom.Gauge({
      name,
      help,
      labelNames,
      registers,
      collect(): void {
        this.reset();
        for (const [labels, value] of read()) this.set(labels, value);
      },
    });
  const linkGauge = (name: string, help: string, labelNames: string[], read: (state: LinkState) => Sample[]): unknown =>
    gauge(name, help, ['link', ...labelNames], () =>
      observed
        .states()
        .flatMap((state) =>
          read(state).map(([labels, value]): Sample => [{ link: state.source.name, ...labels }, value]),
        ),
    );
  const tokenGauge = (
    name: string,
    help: string,
    read: (times: { receivedAt: number; expiresAt: number }) => number,
  ): unknown =>
    linkGauge(name, help, ['target'], ({ consumers }) =>
      consumers.flatMap((consumer): Sample[] =>
        consumer.schedule ? [[{ target: consumerKey(consumer) }, read(consumer.schedule) / 1000]] : [],
      ),
    );

  gauge('kubecred_controller_leader', 'Whether this replica is the leader.', [], () => [
    [{}, Number(observed.isLeader())],
  ]);
  tokenGauge(
    'kubecred_link_token_expiry_seconds',
    "Seconds until a consumer's token expires.",
    ({ expiresAt }) => expiresAt - clock.now(),
  );
  tokenGauge(
    'kubecred_link_token_lifetime_seconds',
    'The life that the token was granted.',
    ({ expiresAt, receivedAt }) => expiresAt - receivedAt,
  );
  linkGauge('kubecred_link_renewer_expiry_seconds', 'Seconds until a rolling renewer expires.', [], ({ renewer }) =>
    renewer ? [[{}, (renewer.expiresAt - clock.now()) / 1000]] : [],
  );
  linkGauge('kubecred_link_healthy', 'Whether the last reconcile succeeded.', [], ({ problem }) => [
    [{}, Number(!problem)],
  ]);
  linkGauge('kubecred_link_problem', 'Present while a link is stopped, with the cause.', ['code'], ({ problem }) =>
    problem ? [[{ code: problem.code }, 1]] : [],
  );
  linkGauge('kubecred_link_clock_skew_seconds', "How far the remote's clock is ahead.", [], ({ skew }) =>
    skew === undefined ? [] : [[{}, Math.round(skew / 1000)]],
  );
  const counter = (name: string, help: string, label: string): { inc(labels: Record<string, string>): void } =>
    new prom.Counter({ name, help, labelNames: [label], registers });
  const renewals = counter('kubecred_link_renewals_total', "Writes to consumers' Secrets.", 'cause');
  const failures = counter('kubecred_link_failures_total', 'Reconciles that failed.', 'code');

  return {
    count({ consumers, problem }) {
      for (const { written } of consumers) if (written) renewals.inc({ cause: written });
      if (problem) failures.inc({ code: problem.code });
    },
    contentType: registry.contentType,
    render: () => registry.metrics(),
  };
}
