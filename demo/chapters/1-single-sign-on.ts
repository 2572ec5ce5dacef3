import { setTimeout as sleep } from 'node:timers/promises';
import { kubeconfigText } from '../../lab/index.js';
import { startOidcProvider } from '../../lab/oidc-provider.js';
import type { Chapter } from '../stage.js';

const TOKEN_LIFE_S = 4;

export const chapter: Chapter = {
  title: 'Single sign-on and EKS, with nothing else installed',
  async play(stage) {
    const { cluster, scratch } = stage;
    const provider = await startOidcProvider();
    const browser = await provider.startBrowser(scratch, 'ada');
    const env = { BROWSER: browser.path, KUBECONFIG: 'sso.yaml' };
    try {
      stage.say(
        `The API server is restarted to trust a real OpenID Connect issuer, whose tokens live ${TOKEN_LIFE_S} s.`,
      );
      await cluster.restartApiServer(await provider.apiServerFlags(scratch));
      await provider.trustedBy(cluster);
      provider.controls.tokenLife = TOKEN_LIFE_S;
      await scratch.write('cluster.crt', cluster.ca.cert);
      await scratch.write('issuer.crt', provider.authority.cert);

      stage.say('One command logs in and writes the context. A script plays the person at the browser.');
      const server = ['--context', 'staff', '--server', cluster.server, '--certificate-authority', 'cluster.crt'];
      const issuer = [
        '--oidc-issuer-url',
        provider.url,
        '--oidc-issuer-ca',
        'issuer.crt',
        '--oidc-client-id',
        'kubernetes',
      ];
      await stage.show(
        [
          'kubecred',
          'login',
          ...server,
          ...issuer,
          '--oidc-extra-scope',
          'email,groups',
          '--listen-address',
          '127.0.0.1:0',
        ],
        { env },
      );

      stage.say('The token expires. Plain kubectl still works.');
      await sleep(TOKEN_LIFE_S * 1000);
      await stage.show(['kubectl', 'auth', 'whoami'], { env });
      await stage.show(['kubecred', 'whoami'], { env });
      stage.say(`Browser tabs: ${browser.tabs.length}. Refreshes: ${provider.refreshTokens.length}.`);
      await stage.show(['kubecred', 'logout'], { env });
    } finally {
      await Promise.all([provider.close(), browser.close()]);
    }

    stage.say('eks.yaml runs aws, which is not installed. kubecred signs the token itself, here with made-up keys.');
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      command: 'aws',
      args: ['--region', 'eu-west-1', 'eks', 'get-token', '--cluster-name', 'shop'],
    };
    await scratch.write('eks.yaml', kubeconfigText({ name: 'shop', cluster: cluster.cluster, user: { exec } }));
    stage.say('This API server is not EKS, so it refuses the token.');
    const keys = { AWS_ACCESS_KEY_ID: 'AKIDEXAMPLE', AWS_SECRET_ACCESS_KEY: 'made-up' };
    await stage.show(['kubecred', 'whoami', '--kubeconfig', 'eks.yaml', '-v'], { env: keys, fails: true });
  },
};
