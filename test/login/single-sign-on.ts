import { clusterRoleBinding, createScratch, startCluster } from '../../lab/index.js';
import { startOidcProvider } from '../../lab/oidc-provider.js';
import { readerScratch } from '../support/examples.js';
import { owned, useStarted } from '../support/fixtures.js';
import { ANY_PORT } from './support.js';

/** An issuer, and an API server that trusts it and in which ada can do anything. */
export function useSingleSignOn() {
  return useStarted(async () => {
    const [provider, scratch] = [await startOidcProvider(), await createScratch()];
    const cluster = await startCluster({ apiServerFlags: await provider.apiServerFlags(scratch) });
    await cluster.apply([clusterRoleBinding('ada', 'ada@example.com', 'cluster-admin')]);
    await provider.trustedBy(cluster);
    return { provider, cluster, stop: () => Promise.all([cluster.stop(), provider.close(), scratch.remove()]) };
  });
}

/** An empty HOME, kubecred and kubectl, the two CA files, and a browser at which ada signs in. */
export async function laptop({ provider, cluster }) {
  const scratch = await readerScratch();
  const browser = await owned(provider.startBrowser(scratch, 'ada'));
  await scratch.write('ca.crt', cluster.ca.cert);
  await scratch.write('issuer.crt', provider.authority.cert);
  const env: Record<string, string> = { BROWSER: browser.path };
  const run = (command, ...args) => scratch.run(command, args, { env });
  const flags = `--server ${cluster.server} --certificate-authority ca.crt --oidc-issuer-url ${provider.url} --oidc-issuer-ca issuer.crt --oidc-client-id kubernetes --oidc-extra-scope email --oidc-extra-scope groups ${ANY_PORT}`;
  return { scratch, browser, env, run, logIn: (...more) => run('kubecred', 'login', ...flags.split(' '), ...more) };
}
