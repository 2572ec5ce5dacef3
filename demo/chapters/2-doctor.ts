import { execCredential, kubeconfigText } from '../../lab/index.js';
import type { Chapter } from '../stage.js';

export const chapter: Chapter = {
  title: 'Doctor names the cause, and repairs it',
  async play(stage) {
    const { cluster, scratch } = stage;
    const write = (
      file: string,
      user: Readonly<Record<string, unknown>>,
      spoil = (text: string): string => text,
    ): Promise<string> => scratch.write(file, spoil(kubeconfigText({ name: 'prod', cluster: cluster.cluster, user })));

    const { token, expiresAt } = cluster.tokens.mint({ lifeMs: 900_000 });
    const plugin = `#!/bin/sh\necho '${execCredential({ token, expiresAt })}'\n`;
    const command = await scratch.write('home/.local/bin/team-login', plugin, 0o700);
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Never' };
    await write('healthy.yaml', { exec });
    stage.say('A healthy context: one line for each hop.');
    await stage.show(['kubecred', 'doctor', '--kubeconfig', 'healthy.yaml']);

    await write('refused.yaml', { token: await cluster.mintServiceAccountToken('deployer', { audiences: ['vault'] }) });
    stage.say('kubectl says the same of every login that the server refuses. Doctor reads the token.');
    await stage.show(['kubectl', 'auth', 'whoami', '--kubeconfig', 'refused.yaml'], { fails: true });
    await stage.show(['kubecred', 'doctor', '--kubeconfig', 'refused.yaml'], { fails: true });

    await write('ci.yaml', { exec: { ...exec, command: 'team-login' } }, btoa);
    stage.say('A CI secret was never decoded, and behind that its plugin is not on PATH. --fix fixes both.');
    await stage.show(['kubecred', 'doctor', '--kubeconfig', 'ci.yaml', '--fix', '--yes']);
    await stage.show(['kubectl', 'get', 'namespace', 'default', '--kubeconfig', 'ci.yaml']);
  },
};
