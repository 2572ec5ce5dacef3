import { quote } from '../../core/text.js';
import { keyOf, type MethodResolver, onDemand } from '../method.js';
import { callOf } from './call.js';
import { accountOf, adviceFor } from './known-plugins.js';

const INTERACTIONS = { Never: 'never', IfAvailable: 'may', Always: 'needs' } as const;

/** A kubeconfig's exec plugin. */
export const execMethod: MethodResolver = ({ auth: { exec }, endpoint }, host, options) =>
  exec && {
    name: 'exec',
    source: onDemand(async () => (await import('./source.js')).createExecSource(exec, endpoint, host, options)),
    key: keyOf('exec', exec, exec.provideClusterInfo && endpoint),
    interaction: INTERACTIONS[exec.interactiveMode],
    renewal: 'login',
    facts: () => ({
      ...accountOf(exec, host),
      stanza: exec,
      program: exec.command,
      audience: callOf(exec, host).flag('--oidc-client-id'),
    }),
    describe: () => `the exec plugin ${quote(exec.command)}`,
    advise: () => ({
      fix: adviceFor(exec, host)?.logIn ?? 'Log in again with the tool behind the plugin, and clear its cache.',
    }),
  };
