import type { Host } from '../../core/host.js';
import { azureAccount } from '../accounts.js';
import { keyOf, type LoginMethod } from '../method.js';
import type { AksSettings } from './settings.js';

export function aksMethod(settings: AksSettings, host: Host): LoginMethod {
  const { clientCertificate, federatedTokenFile } = settings.given;
  const files: Readonly<Record<string, string | undefined>> = {
    '--client-certificate': clientCertificate?.reveal(),
    '--federated-token-file': federatedTokenFile?.reveal(),
  };
  return {
    name: 'aks',
    source: async (signal) => (await import('./token.js')).createAksToken(settings, { host, signal }),
    key: keyOf('aks', settings),
    interaction: 'never',
    renewal: 'login',
    facts: () => ({ ...azureAccount(host, (name = '') => files[name]), address: 'Microsoft Entra ID' }),
    describe: () => 'your Azure identity',
    advise: () => ({
      fix: "Check that the cluster uses Microsoft Entra ID, with this identity's tenant and this server id.",
    }),
  };
}
