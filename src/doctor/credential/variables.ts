import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { callOf } from '../../credentials/exec/call.js';
import { adviceFor } from '../../credentials/exec/known-plugins.js';
import { selectsIdentity } from '../../credentials/variables.js';
import type { ExecSpec } from '../../kubeconfig/target.js';

/** A variable with its value, if that is the name of something and no secret. */
export function describeVariable(name: string, value: string): string {
  const isPublic =
    /(?:PROFILE|REGION|_ACCOUNT|_PROJECT|CONFIG_NAME|_METHOD|_OUTPUT|PATH|_FILE)$|^(?:HOME|LD_\w+|DYLD_\w+|NODE_OPTIONS|BASH_ENV)$/;
  return isPublic.test(name) ? `${name}=${quote(value)}` : name;
}

/** The variables of this shell that change who a known plugin logs in as. */
export function describeVariables(spec: ExecSpec, host: Host): string[] {
  const { variables } = adviceFor(spec, host) ?? {};
  const { inherits } = callOf(spec, host);
  const set = Object.entries(host.env)
    .filter(([name]) => variables?.test(name) && selectsIdentity(name) && inherits(name))
    .map(([name, value = '']) => describeVariable(name, value));
  return set.length > 0 ? [`From this shell it gets ${set.sort().join(', ')}, which can change who it logs in as`] : [];
}
