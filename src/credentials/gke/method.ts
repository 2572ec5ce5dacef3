import type { Host } from '../../core/host.js';
import { googleAccount } from '../accounts.js';
import { keyOf, type LoginMethod, type MethodOptions } from '../method.js';
import type { GkeSettings } from './settings.js';

export function gkeMethod(settings: GkeSettings, host: Host, { execTimeout: timeout }: MethodOptions): LoginMethod {
  return {
    name: 'gke',
    source: async (signal, { background, unref } = {}) =>
      (await import('./token.js')).createGkeToken(settings, { host, signal, limits: { timeout, background, unref } }),
    key: keyOf('gke', settings),
    interaction: 'never',
    renewal: 'login',
    facts: () => ({ ...googleAccount(host), address: 'Google' }),
    describe: () => 'your Google credentials',
    advise: () => ({
      fix: "Check that CLOUDSDK_AUTH_ACCESS_TOKEN is current if it is set, and that the account has a role of Kubernetes Engine in the cluster's project.",
    }),
  };
}
