import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { awsAccount } from '../accounts.js';
import { keyOf, type LoginMethod, type MethodOptions } from '../method.js';
import type { EksSettings } from './settings.js';

export function eksMethod(settings: EksSettings, host: Host, { execTimeout: timeout }: MethodOptions): LoginMethod {
  const listEntries = shellCommand('aws', 'eks', 'list-access-entries', '--cluster-name', settings.cluster);
  return {
    name: 'eks',
    source: async (signal, { background, unref } = {}) =>
      (await import('./token.js')).createEksToken(settings, { host, signal, limits: { timeout, background, unref } }),
    key: keyOf('eks', settings),
    interaction: 'never',
    renewal: 'login',
    facts: () => ({ ...awsAccount(host), address: 'AWS' }),
    describe: () => `your AWS identity, for the EKS cluster ${quote(settings.cluster)}`,
    advise: () => ({
      fix: `Check the cluster's name, and that it has an access entry for your identity:\n  ${listEntries}`,
    }),
  };
}
