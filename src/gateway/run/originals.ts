import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { type Offer, resolveOffered, targetOf } from '../contexts.js';
import { ENTRY_PREFIX, parseMarker } from '../../kubeconfig/marker.js';
import { loadOriginals } from '../sources.js';
import type { RunPlan } from './plan.js';

function noOriginalError({ name }: Offer, file: string, reason: string): KubecredError {
  return new KubecredError('gateway-marker-invalid', `the context ${quote(name)} leads to a gateway, and ${reason}`, {
    origin: { file },
    fix: 'Name the original kubeconfig with --kubeconfig, and give any connection flags to this command.',
  });
}

/** Inside another run or an agent's shell, the real login is in the original files. The user's choices are not. */
export async function withOriginalLogins({ offers, config, sources, options, host }: RunPlan): Promise<Offer[]> {
  let originals: Kubeconfig | undefined;
  const findTarget = async (offer: Offer): Promise<Offer['target']> => {
    const cluster = config.clusters.get(targetOf(offer)?.cluster ?? '');
    const marker = cluster && parseMarker(cluster);
    if (!marker) return offer.target;
    // The original may be a stronger identity than the one that this shell was given.
    if (marker.overridden) return noOriginalError(offer, cluster.file, 'flags of the outer run changed its login');
    originals ??= await loadOriginals(sources);
    const context = cluster.name.slice(ENTRY_PREFIX.length);
    if (!originals.contexts.has(context)) return noOriginalError(offer, cluster.file, 'its original is gone');
    return resolveOffered(originals, context, options, host);
  };
  const result: Offer[] = [];
  for (const offer of offers) result.push({ ...offer, target: await findTarget(offer) });
  return result;
}
