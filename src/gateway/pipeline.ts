// What happens to each request, in order. A stage is one file of stages/.
import type { Host } from '../core/host.js';
import type { Reply } from '../transport/exchange.js';
import type { Next, Stage } from './exchange.js';
import { createApproveStage } from './stages/approve.js';
import { type Arrival, authenticateCaller } from './stages/authenticate.js';
import { authorizeStage } from './stages/authorize.js';
import { createControlStage } from './stages/control.js';
import { createExpiryStage } from './stages/expiry.js';
import { createExplainStage, type ExplainOptions } from './stages/explain.js';
import { forward } from './stages/forward.js';
import { journalStage } from './stages/journal.js';
import { reviewStage } from './stages/review.js';
import type { Upstreams } from './upstreams.js';

export interface PipelineOptions extends ExplainOptions {
  readonly host: Host;
  readonly upstreams: Upstreams;
  /** Milliseconds for a server to begin its answer. */
  readonly requestTimeout?: number;
  /** They see each request that is allowed, just before it is forwarded. */
  readonly observers?: readonly Stage[];
}

export function createPipeline(options: PipelineOptions): (arrival: Arrival) => Promise<Reply> {
  const stages: readonly Stage[] = [
    createExplainStage(options),
    createControlStage(options.upstreams),
    journalStage,
    authorizeStage,
    createApproveStage(options.host),
    reviewStage,
    ...(options.observers ?? []),
    createExpiryStage(options.host),
  ];
  const pass = stages.reduceRight<Next>(
    (next, stage) => (exchange) => stage(exchange, next),
    (exchange) => forward(exchange, options.requestTimeout),
  );
  return async (arrival) => pass(await authenticateCaller(arrival, options.upstreams));
}
