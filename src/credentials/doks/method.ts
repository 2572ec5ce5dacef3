import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { digitalOceanAccount } from '../accounts.js';
import { keyOf, type LoginFacts, type LoginMethod } from '../method.js';
import { locateDoksTokens } from './folder.js';
import type { DoksSettings } from './settings.js';

export function doksMethod(settings: DoksSettings, host: Host): LoginMethod {
  return {
    name: 'doks',
    source: async (signal, context) => (await import('./source.js')).getDoksToken(settings, { host, signal }, context),
    key: keyOf('doks', settings),
    interaction: 'never',
    renewal: 'login',
    facts(): LoginFacts {
      const account = digitalOceanAccount(host, () => settings.config);
      return { ...account, stores: [...account.stores, locateDoksTokens(host)], address: 'DigitalOcean' };
    },
    logOut: async () => (await import('./source.js')).forgetDoksToken(settings, host),
    describe: () => `your DigitalOcean account, for the cluster ${quote(settings.cluster)}`,
    advise: () => ({
      fix: "Check that the cluster's id is that of this server, and get a new token:\n  kubecred login",
    }),
  };
}
