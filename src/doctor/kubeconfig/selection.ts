import { KubecredError } from '../../core/error.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { type Selection, selectEntries } from '../../kubeconfig/select.js';
import type { Target } from '../../kubeconfig/target.js';
import { fail, pass } from '../finding.js';
import type { Ledger } from '../ledger.js';
import { attempt, hopOf } from '../observation.js';
import type { Run } from '../visit.js';

export async function examineSelection(
  { options, host }: Run,
  config: Kubeconfig,
  ledger: Ledger,
): Promise<{ selection: Selection; target: Target; userError?: KubecredError } | undefined> {
  const target = await attempt(() => resolveTarget(config, options, host));
  if (target instanceof KubecredError) {
    ledger.add(hopOf(target, 'kubeconfig'), fail(target));
    return undefined;
  }
  ledger.add('kubeconfig', pass(target.origin.file));
  return { selection: selectEntries(config, options), target };
}
