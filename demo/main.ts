// npm run demo [CHAPTER...]. Everything shown is run for real, against servers that this program starts.
import { readdir } from 'node:fs/promises';
import picocolors from 'picocolors';
import { CLI, createScratch, fetchBinaries, startCluster } from '../lab/index.js';
import { withTeardown } from '../lab/teardown.js';
import { type Chapter, createStage } from './stage.js';

const asked = process.argv.slice(2);
const files = (await readdir(new URL('chapters', import.meta.url))).sort();
const chosen = files.filter((file) => asked.length === 0 || asked.some((name) => file.includes(name)));
if (chosen.length === 0) throw new Error(`There is no such chapter. There are: ${files.join(', ')}`);

await withTeardown(async (teardown) => {
  console.log('Starting a real etcd and kube-apiserver on loopback. The first run fetches their binaries.');
  const cluster = await startCluster({ controllerManager: Boolean((await fetchBinaries()).controllerManager) });
  teardown.defer(() => cluster.stop());
  const scratch = await createScratch();
  teardown.defer(() => scratch.remove());
  await scratch.link('kubecred', CLI);
  await scratch.link('kubectl', cluster.kubectlPath);

  for (const [index, file] of chosen.entries()) {
    const { chapter }: { chapter: Chapter } = await import(`./chapters/${file}`);
    console.log(`\n${picocolors.inverse(` ${index + 1}. ${chapter.title} `)}`);
    await chapter.play(createStage(cluster, scratch));
  }
  await teardown.run();
});
