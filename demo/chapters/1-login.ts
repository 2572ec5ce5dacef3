import { mkdir, symlink } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { createExecPlugin, kubeconfigText, startHttpServer } from '../../lab/index.js';
import type { Chapter } from '../stage.js';

const PROGRAM = `import { connect } from 'kubecred';

const kube = await connect({ kubeconfig: 'login.yaml' });
async function burst() {
  const replies = await Promise.all(Array.from({ length: 200 }, () => kube.fetch('/api')));
  console.log(replies.filter((reply) => reply.ok).length, 'of 200 requests succeeded');
}
await burst();
await fetch(process.env.REVOKE_ALL_TOKENS);
await burst();
`;

export const chapter: Chapter = {
  title: 'A kubeconfig becomes a client',
  async play(stage) {
    const { cluster, scratch } = stage;
    const plugin = await createExecPlugin(scratch, () => cluster.tokens.mint({ lifeMs: 900_000 }), 'cloud-login');
    const revoker = await startHttpServer((_request, response) => response.end(cluster.tokens.revokeAll()));
    await scratch.write(
      'login.yaml',
      kubeconfigText({ name: 'prod', cluster: cluster.gate.cluster, user: plugin.user }),
    );
    await scratch.write('burst.mjs', PROGRAM);
    await mkdir(scratch.path('node_modules'), { recursive: true });
    await symlink(fileURLToPath(new URL('../..', import.meta.url)), scratch.path('node_modules/kubecred'));
    try {
      stage.say('login.yaml logs in through an exec plugin, as EKS, GKE and AKS do.');
      await stage.show(['kubecred', 'request', '/api', '--kubeconfig', 'login.yaml', '-v']);

      stage.say('A program makes 200 requests at once. Its token is revoked, and it makes 200 more.');
      const before = plugin.runs();
      await stage.show(['cat', 'burst.mjs']);
      await stage.show(['node', 'burst.mjs'], { env: { REVOKE_ALL_TOKENS: revoker.url } });
      stage.say(`The plugin ran ${plugin.runs() - before} times.`);
    } finally {
      await Promise.all([plugin.close(), revoker.close()]);
    }
  },
};
