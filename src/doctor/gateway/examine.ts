import { KubecredError } from '../../core/error.js';
import type { CheckState } from '../check.js';
import { CONTEXT, CONTEXT_STEPS, FILE_STEPS, GATEWAY_STEPS, runSteps, SELECTION_STEPS, step } from '../checks.js';
import { fail, hasFailed, type Result } from '../result.js';
import { compareGateway } from './check.js';
import { planGateway, leadsToGateway } from './source.js';

type State = CheckState<never>;

/** The files behind the gateways of one examination, each list read once. */
export type Sources = Map<string, Promise<State>>;

/** What a sandbox that sees the kubeconfig still lacks: the plugin, the files that it names, or the network. */
function mightBeHidden({ status, hop, code = 'internal' }: Result): boolean {
  return status === 'fail' && (hop === 'network' || /not-found$|unreadable$|sandbox$|dependency-missing$/.test(code));
}

/** Examines one context. Behind a gateway that is the source's context, and then the gateway itself. */
export async function examineContext(start: State, sources: Sources, isAgentInReach: boolean): Promise<State> {
  const { config } = start;
  const gateway = config && (await planGateway({ ...start, config }, isAgentInReach));
  if (!gateway) return runSteps(CONTEXT_STEPS, start);
  if (gateway instanceof KubecredError)
    return { ...start, results: [...start.results, { ...fail(gateway), hop: 'kubeconfig' }] };
  const { marker, source } = gateway;
  const throughGateway = (): Promise<State> => runSteps(GATEWAY_STEPS, { ...start, marker });
  if (!source) return throughGateway();

  const key = source.host.env.KUBECONFIG ?? '';
  const reading = sources.get(key) ?? runSteps(FILE_STEPS, { ...start, ...source, config: undefined, results: [] });
  sources.set(key, reading);
  const files = await reading;
  // In a container, the path of the source can hold the gateway's own kubeconfig.
  if (files.config && leadsToGateway(files.config, source.options.context ?? '')) return throughGateway();
  const results = [...start.results, ...files.results];
  const behind = await runSteps(CONTEXT_STEPS, { ...start, ...source, config: files.config, results });
  if (marker.by === 'run' && behind.results.some(mightBeHidden)) {
    const front = await throughGateway();
    if (front.session && !hasFailed(front.results)) return front;
  }

  const front = await runSteps(SELECTION_STEPS, { ...start, marker, results: [] });
  const compare = step('network', [...CONTEXT, 'marker'], (state) => compareGateway(state, behind));
  // Only the gateway knows its own policy.
  const limited = marker.overridden && behind.session ? await throughGateway() : undefined;
  const isRight = ({ hop, occasion }: Result): boolean => hop === 'permission' && !occasion;
  const own = limited?.session
    ? [...behind.results.filter((result) => !isRight(result)), ...limited.results.filter(isRight)]
    : behind.results;
  const all = [...own, ...(front.target ? await compare(front) : front.results)];
  return { ...behind, options: { ...behind.options, context: source.gateway?.context }, results: all };
}
