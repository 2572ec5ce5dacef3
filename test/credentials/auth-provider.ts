import { symlink } from 'node:fs/promises';
import { kubeconfigText, startFakeServer, startOidcIssuer, unsignedJwt } from '../../lab/index.js';
import { connect } from '../../src/index.js';
import { echoLogin, hostOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';

/** A kubeconfig `real`, with the link `config` to it, whose id-token has expired. */
export async function setUp({ config = {}, handler = echoLogin, issuer: given } = {}) {
  const scratch = await testScratch();
  const [server, issuer] = [await owned(startFakeServer(handler)), await owned(given ?? startOidcIssuer())];
  const provider = {
    name: 'oidc',
    config: {
      'idp-issuer-url': issuer.url,
      'idp-certificate-authority-data': btoa(issuer.authority.cert),
      'client-id': 'kubectl',
      'id-token': unsignedJwt({}, -60),
      'refresh-token': 'refresh-1',
      ...config,
    },
  };
  const content = `# Mine\n${kubeconfigText({ cluster: server.cluster, user: { 'auth-provider': provider } })}unknown: 007\n`;
  const file = await scratch.write('real', content, 0o640);
  await symlink(file, scratch.path('config'));
  const kube = await owned(connect({ kubeconfig: 'config', host: hostOf(scratch) }));
  return { scratch, issuer, file, content, login: async () => (await kube.fetch('/')).json() };
}
