import { existsSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { envOf, type Host } from '../../core/host.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';

/** Names the kubeconfig of the run. It outlasts a start-up file that sets KUBECONFIG. */
export const RUN_VARIABLE = 'KUBECRED_RUN';

/** The kubeconfig of the `kubecred run` that this process is inside, if that has not ended. */
export function findEnclosingRun(host: Host): string | undefined {
  const named = locateKubeconfig(undefined, host).paths.filter((path) =>
    basename(dirname(path)).startsWith('kubecred-run-'),
  );
  return [envOf(host, RUN_VARIABLE), ...named].find((file) => file && existsSync(file));
}
